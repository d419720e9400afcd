package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/cmd/convoy/internal/bench"
	"github.com/convoy/convoy/cmd/convoy/internal/report"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

func TestScaleAndReport(t *testing.T) {
	out := t.TempDir()
	command := convoy("scale --np 1,3 --repeats 2 --aggregate root,sharded --out", out, "--", "--steps=300")
	o := alone.Succeed(t, command...)
	expectText(t, o.Stdout, "Strong scaling", "efficiency", "sharded", "report.html")
	r := decode[report.Report](t, alone.Succeed(t, convoy("report --json --project none", out)...).Stdout)
	if len(r.Rows) != 4 || r.Bottleneck == "" || len(records(read(out, "report.csv"))) != 5 {
		t.Fatalf("%+v", r)
	}
	row, mean := r.Rows[2], 0.0
	for _, run := range []string{"np3-root-1", "np3-root-2"} {
		mean += decode[train.Summary](t, read(out, run, "summary.json")).Seconds / 2
	}
	p := row.Phases
	for _, ratio := range []float64{
		row.Seconds / mean, row.Speedup * mean / r.Rows[0].Seconds, 3 * row.Efficiency / row.Speedup,
		(p.Data + p.Compute + p.Communication + p.Waiting) / mean,
	} {
		if math.Abs(ratio-1) > 1e-9 {
			t.Errorf("the row %+v does not follow from its runs", row)
		}
	}
	if page := read(out, "report.html"); strings.Count(page, "<svg") != 4 || strings.Contains(page, "src=") {
		t.Error("the page lacks its four charts, or needs another file")
	}
	trainIn(t, alone, filepath.Join(out, "other"), "--steps 5 --hidden 3")
	alone.Run(t, convoy("report", out)...).FailedOnce(t, binary, "1-3-1", "one workload")
}

func TestAReportReplacesOnlyAnEarlierOneOfItsRuns(t *testing.T) {
	one := trainNew(t, alone, "--steps 5").Out
	two := trainNew(t, ranks(2), "--steps 5").Out
	for _, name := range []string{"report.csv", "report.json", "report.html"} {
		out := t.TempDir()
		write(t, filepath.Join(out, name), `{"mine": 1}`)
		before := contents(out)
		alone.Run(t, convoy("report --out", out, one)...).FailedOnce(t, binary, name, "--out")
		alone.Run(t, convoy("scale --out", out, "--", "--steps=5")...).FailedOnce(t, binary, name, "--out")
		if !slices.Equal(contents(out), before) {
			t.Errorf("the folder with %s changed", name)
		}
	}

	out := t.TempDir()
	alone.Succeed(t, convoy("report --out", out, one)...)
	alone.Succeed(t, convoy("report --out", out, one, two)...)
	alone.Run(t, convoy("report --out", out, two)...).FailedOnce(t, binary, "a report of other runs")
	if r := decode[report.Report](t, read(out, "report.json")); len(r.Rows) != 2 {
		t.Errorf("%+v", r)
	}

	write(t, filepath.Join(one, "report.csv"), "mine")
	alone.Run(t, convoy("report", one)...).FailedOnce(t, binary, "report.csv")
}

func TestWeakScalingKeepsEachRanksWork(t *testing.T) {
	out := t.TempDir()
	flags := " -- --epochs 2 --batch 10 " + parcelFlags(t, 200)
	o := alone.Succeed(t, convoy("scale --weak --np 1,2 --repeats 1 --json --out "+out+flags)...)
	s := decode[train.Summary](t, read(out, "np2-default-1", "summary.json"))
	if r := decode[report.Report](t, o.Stdout); r.Scaling != "weak" || s.Batch != 20 || s.Steps != 36 {
		t.Errorf("%+v with %v", r, &s)
	}
	failed := alone.Run(t, convoy("scale --out "+out+" -- --data absent.csv")...)
	failed.FailedOnce(t, binary, "absent.csv: no such file")
}

func TestATraceHasEveryRanksPhases(t *testing.T) {
	type event struct {
		Ph, Name string
		Pid      int
	}
	s := trainNew(t, ranks(2), "--steps 20 --trace --aggregate sharded")
	events := decode[struct{ TraceEvents []event }](t, read(s.Out, "trace.json")).TraceEvents
	for rank := range 2 {
		for _, phase := range []string{"data", "compute", "communication", "waiting"} {
			if !slices.Contains(events, event{"X", phase, rank}) {
				t.Errorf("rank %d has no span of %s", rank, phase)
			}
		}
	}
}

func TestBenchmarksRun(t *testing.T) {
	o := ranks(3).Succeed(t, convoy("bench collectives --json --time 1ms --bytes 8,70000")...)
	timings := decode[[]bench.Timing](t, o.Stdout)
	if len(timings) != 2*len(bench.Operations())-1 || timings[1].Op != "allreduce" ||
		timings[1].Bytes != 70000 || timings[1].MPI <= 0 {
		t.Errorf("%+v", timings)
	}
	products := alone.Succeed(t, convoy("bench kernels --json --time 1ms")...).Stdout
	for _, p := range decode[[]bench.ProductTiming](t, products) {
		if p.Error > 1e-3 {
			t.Errorf("%+v", p)
		}
	}
	runs := ranks(2).Succeed(t, convoy("bench train --json --only tabular")...).Stdout
	if s := decode[[]train.Summary](t, runs); s[0].Loss > 0.5 {
		t.Error(&s[0])
	}
}

func TestDoctor(t *testing.T) {
	expectText(t, alone.Succeed(t, convoy("doctor")...).Stdout, "runs convoy", "vector instructions")
	onOneCore := append([]string{"taskset", "-c", "0"}, convoy("doctor")...)
	expectText(t, ranks(2).Succeed(t, onOneCore...).Stdout, "ranks outnumber their cores", "fix:")

	// This launcher starts copies that do not know of each other, as one of another MPI does.
	stranger := write(t, "mpirun", "#!/bin/sh\nshift 2\nPMI_RANK=0 SLURM_STEP_NUM_TASKS=2 exec \"$@\"\n")
	alone.Succeed(t, "chmod", "+x", stranger)
	o := mpitest.Job{Env: []string{"PATH=" + filepath.Dir(stranger) + ":/usr/bin:/bin"}}.Run(t, convoy("doctor")...)
	expectText(t, o.Stdout, "problem", "sees each as a job of one", "fix:")
	if o.Status != 1 {
		t.Error(o)
	}
	t.Run("two hosts", func(t *testing.T) {
		job := mpitest.Job{Ranks: 2, TwoHosts: true, Env: []string{"CONVOY_TRANSPORT=messages"}}
		o := job.Succeed(t, convoy("doctor")...)
		expectText(t, o.Stdout, "h1: 1, h2: 1", "not MPI RMA")
	})
}

// underSlurm runs a shell script in a new folder, beside a Slurm of its own.
func underSlurm(t *testing.T, launcher, script string) (folder string) {
	t.Helper()
	mpitest.NeedRoot(t, "slurmctld", "ip")
	env := []string{"CONVOY=" + binary, "LAUNCHER=" + launcher, "OUT=out", "SCRIPTS=" + mpitest.Root("scripts/slurm")}
	job := mpitest.Job{Dir: t.TempDir(), Env: env}
	job.Succeed(t, mpitest.Root("scripts/testbed/with-slurm"), "bash", "-ec", "trap 'cat slurm-*.out' EXIT\n"+script)
	return job.Dir
}

func TestSlurmScripts(t *testing.T) {
	t.Parallel() // each Slurm has a network of its own, and mostly waits
	const flags = "--hidden 64,64 --batch 256 --steps 40000"
	want := trainNew(t, ranks(2), flags)
	for _, launcher := range []string{"srun --mpi=pmix -n", "mpirun --bind-to none -np"} {
		t.Run("sweep with "+launcher, func(t *testing.T) {
			t.Parallel()
			sweep := `SCALE_FLAGS="--repeats 1" sbatch --wait --ntasks 3 "$SCRIPTS/sweep.sbatch" --steps 100`
			folder := underSlurm(t, launcher, sweep)
			r := decode[report.Report](t, read(folder, "out/report.json"))
			if len(r.Rows) != 3 || r.Rows[2].Ranks != 3 {
				t.Errorf("%+v", r)
			}
		})
		t.Run("requeue with "+launcher, func(t *testing.T) {
			t.Parallel()
			// The signal is the one that Slurm sends before the time limit.
			// A requeued job would wait two minutes to start.
			folder := underSlurm(t, launcher, fmt.Sprintf(`
				job=$(sbatch --parsable "$SCRIPTS/train-cpu.sbatch" %s --checkpoint-every 100ms)
				state() { scontrol show job "$job" | grep -q "$1"; }
				until [ -e out/checkpoint.safetensors ] || state FAILED; do sleep 0.02; done
				scancel --batch --signal USR1 "$job"
				until state 'JobState=\(PENDING\|COMPLETED\|FAILED\)'; do sleep 0.2; done
				sleep 2; scontrol update JobId="$job" StartTime=now
				until state 'JobState=\(COMPLETED\|FAILED\)'; do sleep 0.2; done
				state Restarts=1 && state COMPLETED`, flags))
			if s := decode[train.Summary](t, read(folder, "out/summary.json")); s.ResumedAt == 0 || s.Ranks != 2 {
				t.Error(&s)
			}
			expectSameModel(t, filepath.Join(folder, "out"), want.Out)
		})
	}
}

// recordRanks stands in for convoy. It notes each rank's GPUs beside the output folder, and then trains on the CPU.
const recordRanks = `#!/bin/sh
[ "$1" = train ] || exec "$BINARY" "$@"
echo "$CUDA_VISIBLE_DEVICES" >>"$3.gpus"
exec "$BINARY" "$@" --device cpu
`

func TestSlurmScriptsTakeEachWayOfAskingForResources(t *testing.T) {
	t.Parallel()
	const allGPUs = "0,1,2,3\n"
	requests := []struct {
		script, flags string
		ranks         int
		gpus          string // of each rank, sorted
	}{
		{"cpu", "--ntasks-per-node=6", 6, ""},
		{"cpu", "--cpus-per-task=3", 1, ""},
		{"gpu", "--gpus=2 --ntasks=3", 3, strings.Repeat("0,1\n", 3)},
		{"gpu", "--gres=gpu:4", 5, strings.Repeat(allGPUs, 5)},
		{"gpu", "--gres=gpu:4 --export=ALL,LAUNCHER='mpirun --bind-to none -np'", 5, strings.Repeat(allGPUs, 5)},
		{"gpu", "--gpus-per-node=4 --ntasks-per-node=5", 5, strings.Repeat(allGPUs, 5)},
		{"gpu", "--gpus-per-task=1 --ntasks=4", 4, "0\n1\n2\n3\n"},
	}
	script := fmt.Sprintf("export BINARY=$CONVOY CONVOY=%s; chmod +x $CONVOY\n", write(t, "convoy", recordRanks))
	for i, r := range requests {
		script += fmt.Sprintf("OUT=out%d sbatch %s $SCRIPTS/train-%s.sbatch --steps 5\n", i, r.flags, r.script)
	}
	folder := underSlurm(t, "", script+`
		sbatch --output=no-gpus "$SCRIPTS/train-gpu.sbatch"
		SCALE_FLAGS="--repeats 1" sbatch --ntasks-per-node=3 "$SCRIPTS/sweep.sbatch" --steps 5
		while [ -n "$(squeue --noheader)" ]; do sleep 0.2; done`)

	for i, r := range requests {
		out := fmt.Sprint("out", i)
		if s := decode[train.Summary](t, read(folder, out, "summary.json")); s.Ranks != r.ranks {
			t.Errorf("%s ran on %d ranks, not %d", r.flags, s.Ranks, r.ranks)
		}
		gpus := strings.Join(slices.Sorted(strings.Lines(read(folder, out+".gpus"))), "")
		if r.script == "gpu" && gpus != r.gpus {
			t.Errorf("%s gave the ranks the GPUs %q, not %q", r.flags, gpus, r.gpus)
		}
	}
	expectText(t, read(folder, "no-gpus"), "the job has no GPUs", "--gpus=")
	if r := decode[report.Report](t, read(folder, "out/report.json")); len(r.Rows) != 3 || r.Rows[2].Ranks != 3 {
		t.Errorf("%+v", r)
	}
}

func TestSlurmRequeuesOneTaskOfAnArray(t *testing.T) {
	t.Parallel()
	// The last task keeps the array's id. Only that one is warned of the time limit.
	folder := underSlurm(t, "", `
		array=$(sbatch --parsable --array=1-2 --ntasks=1 "$SCRIPTS/train-cpu.sbatch" \
			--seed %a --epochs 100000 --checkpoint-every 100ms)
		await() { timeout 60 bash -c "until $1; do sleep 0.1; done"; }
		await '[ -e out/1/checkpoint.safetensors ] && [ -e out/2/checkpoint.safetensors ]'
		scancel --batch --signal USR1 "${array}_2"
		await "scontrol show job ${array}_2 | grep -q Restarts=1"
		scontrol show job "${array}_1" >task1`)
	expectText(t, read(folder, "task1"), "JobState=RUNNING", "Restarts=0")
	for _, task := range []string{"1", "2"} {
		expectText(t, read(folder, "out", task, checkpointFile), `{"name":"--seed","value":"`+task+`"}`)
	}
}

func TestSlurmCountsTheTasksOfUnevenNodes(t *testing.T) {
	job := mpitest.Job{Env: []string{"CONVOY=" + binary, "SLURM_JOB_ID=7", "SLURM_TASKS_PER_NODE=6(x3),2,4(x2)"}}
	o := job.Succeed(t, "bash", "-euc", `source "$0"; echo "$ranks"`, mpitest.Root("scripts/slurm/job.sh"))
	if o.Stdout != "28\n" {
		t.Error(o)
	}
}

func TestSlurmRequeuesAfterACleanStop(t *testing.T) {
	// This srun warns the script as Slurm does, and answers the signal with the given commands.
	const script = `source "$0"
		scontrol() { echo "$@"; }
		srun() { trap "$ANSWER" USR1; sleep 0.1; kill -USR1 $$; while sleep 0.02; do :; done; }
		train_and_requeue`
	for answer, want := range map[string]bool{
		"exit 75": true, "touch checkpoint.safetensors; exit 137": true,
		"exit 137": false, "touch checkpoint.safetensors; exit 1": false,
	} {
		env := []string{"CONVOY=" + binary, "OUT=.", "SLURM_JOB_ID=7", "SLURM_NTASKS=2", "ANSWER=" + answer}
		job := mpitest.Job{Dir: t.TempDir(), Env: env}
		o := job.Run(t, "bash", "-euc", script, mpitest.Root("scripts/slurm/job.sh"))
		if strings.Contains(o.Stdout, "requeue 7") != want {
			t.Errorf("%s: %v", answer, o)
		}
	}
}
