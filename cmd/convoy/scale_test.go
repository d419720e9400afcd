package main

import (
	"slices"
	"testing"

	"github.com/convoy/convoy/cmd/convoy/internal/report"
	"github.com/convoy/convoy/mlp/train"
)

func TestWeakScalingGivesAsynchronousWorkersMoreSteps(t *testing.T) {
	out := t.TempDir()
	flags := " -- --mode async --epochs 2 --batch 10 " + parcelFlags(t, 200)
	o := alone.Succeed(t, convoy("scale --weak --np 2,3 --repeats 1 --json --out "+out+flags)...)
	s := decode[train.Summary](t, read(out, "np3-default-1", "summary.json"))
	if r := decode[report.Report](t, o.Stdout); r.Scaling != "weak" || s.Batch != 10 || s.Steps != 72 {
		t.Errorf("%s scaling, with %d steps of %d", r.Scaling, s.Steps, s.Batch)
	}
}

func TestWeakScalingNeedsAFixedBatch(t *testing.T) {
	command := convoy("scale --weak --np 1 --repeats 1 --out " + t.TempDir() + " -- --batch auto --steps 5")
	alone.Run(t, command...).FailedOnce(t, binary, "--weak", "--batch auto")
}

// fakeLauncher returns the flags of a sweep whose launcher is a shell script.
func fakeLauncher(t *testing.T, script string) []string {
	t.Helper()
	return []string{"--repeats=1", "--out", t.TempDir(), "--launcher", "sh " + write(t, "launcher", script)}
}

func TestWeakScalingLeavesOutRank0OnGPUs(t *testing.T) {
	// This launcher trains on one CPU, says that it was a GPU, and fails with its flags at 3 ranks.
	const script = `n=$1; shift
[ "$n" = 3 ] && { echo "$@"; exit 1; }
"$@" --device=cpu || exit
while [ "$1" != --out ]; do shift; done
sed -i 's/"cpu"/"cuda"/' "$2/summary.json"`
	for _, flags := range [][]string{{"--np=3", "--", "--device=cuda"}, {"--np=1,3", "--"}, {"--np=2,3", "--"}} {
		scale := convoy("scale --weak", fakeLauncher(t, script)...)
		command := slices.Concat(scale, flags, []string{"--batch=10", "--steps=5"})
		expectText(t, alone.Run(t, command...).Stderr, "--batch=20")
	}
}

func TestANoticeIsNotTakenForTheFailure(t *testing.T) {
	for _, c := range []struct{ ranks, line, want string }{
		{"1", "convoy: no such file", "failed: no such file"},
		{"2", "convoy: rank 1: no such file", "failed: rank 1: no such file"},
		{"2", "rank 1 was killed", "rank 1 was killed"},
	} {
		launcher := fakeLauncher(t, "echo convoy: MPI has no windows; echo "+c.line+"; exit 1")
		expectText(t, alone.Run(t, convoy("scale --np "+c.ranks, launcher...)...).Stderr, c.want)
	}
}
