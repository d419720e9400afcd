package conformance

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	gompi "github.com/sbromberger/gompi"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/spmd"
)

func joinGompi() {
	runtime.LockOSThread()
	gompi.Start(false)
	for range 2 {
		runs(func(t *spmd.Team) {
			putsAndGets(t)
			sum := []float64{0}
			spmd.PlainAllreduce(t, sum, []float64{1})
			expect(t, "PlainAllreduce", int(sum[0]), gompi.WorldSize())
		})()
	}
	gompi.NewCommunicator(nil).Barrier()
	fmt.Println("MPI still runs")
	gompi.Stop()
}

func TestJoinsAProgramThatStartedMPI(t *testing.T) {
	o := mpitest.Job{Ranks: 3, TwoHosts: true}.Run(t, program("join")...)
	// MPICH's launcher takes any exit after gompi's Stop for a crash, so the status says nothing there.
	if !strings.Contains(o.Stdout, "MPI still runs") || o.Status != 0 && !strings.HasPrefix(spmd.MPIVersion(), "MPICH") {
		t.Error(o)
	}
}

func putsBeforePlainAllreduce(t *spmd.Team) {
	w := spmd.NewWindow[int64](t, 1)
	if t.Rank() == 1 {
		time.Sleep(100 * time.Millisecond)
		w.At(0, 0).Put([]int64{1})
	}
	spmd.PlainAllreduce(t, []float64{0}, []float64{1})
}

func TestPlainAllreduceServesEarlierPuts(t *testing.T) {
	mpitest.Job{Ranks: 2, Env: []string{"CONVOY_RANKS_PER_NODE=1", "CONVOY_TRANSPORT=messages"}}.Succeed(t, program("plain")...)
}

var nowhere *int

func recoversFromNil(t *spmd.Team) {
	expect(t, "a nil dereference panics", panics(func() { *nowhere = 1 }), true)
}

func TestGoKeepsItsSignalHandlers(t *testing.T) {
	mpitest.Job{Ranks: 2}.Succeed(t, program("nil")...)
}

func hugeCounts(t *spmd.Team) {
	const n = 1<<31 + 8
	data, marks := make([]byte, n), []int{0, 1 << 30, 1<<31 - 1, 1 << 31, n - 1}
	verify := func(what string, want byte) {
		for _, i := range marks {
			expect(t, what, data[i], want)
		}
	}
	for _, i := range marks {
		data[i] = byte(t.Rank() + 1)
	}
	if t.Rank() == 0 {
		spmd.Send(t, 1, 0, data)
	} else {
		got, _ := spmd.Receive(t, 0, 0, data)
		expect(t, "the length of a huge message", got, n)
		verify("a huge message", 1)
		for _, i := range marks {
			data[i] = 7
		}
	}
	collectives.Broadcast(t, data, 1)
	verify("a huge broadcast", 7)
}

func TestCountsPast2To31(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 5 GB")
	}
	for _, perNode := range []string{"1", "2"} {
		mpitest.Job{Ranks: 2, Env: []string{"CONVOY_RANKS_PER_NODE=" + perNode}}.Succeed(t, program("huge")...)
	}
}

func TestCopiesThatEachBelieveTheyAreAloneRefuse(t *testing.T) {
	job := mpitest.Job{Env: []string{"SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=0"}}
	job.Run(t, program("nil")...).FailedOnce(t, os.Args[0], "srun started 2 processes", "--mpi=pmi")

	// The shell of srun --pty has a terminal. The tasks of an srun from that shell have none.
	job.Env = append(job.Env, "SLURM_PTY_PORT=1")
	job.Succeed(t, "script", "-qec", strings.Join(program("nil"), " "), "/dev/null")
	job.Run(t, append([]string{"setsid", "-w"}, program("nil")...)...).FailedOnce(t, os.Args[0], "srun started 2 processes")
}

func TestLoneProcessesStartTogether(t *testing.T) {
	temporary := t.TempDir()
	// Making or removing anything in a folder changes its time.
	sessions := filepath.Join(temporary, fmt.Sprintf("ompi.%s.%d", shortHostname(t), os.Geteuid()))
	if err := os.Mkdir(sessions, 0o700); err != nil {
		t.Fatal(err)
	}
	longAgo := time.Unix(1e9, 0)
	if err := os.Chtimes(sessions, longAgo, longAgo); err != nil {
		t.Fatal(err)
	}
	job := mpitest.Job{Env: []string{"TMPDIR=" + temporary}}
	job.Succeed(t, append([]string{"sh", "-c", `seq 16 | xargs -P 8 -I{} "$@"`, "sh"}, program("nil")...)...)

	if info, err := os.Stat(sessions); err != nil || !info.ModTime().Equal(longAgo) {
		t.Errorf("the processes used %s, which they share with others (%v)", sessions, err)
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) != 1 {
		t.Errorf("the processes left %v behind (%v)", left, err)
	}
}

func shortHostname(t *testing.T) string {
	t.Helper()
	name, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	name, _, _ = strings.Cut(name, ".")
	return name
}

func TestLoneProcessWithAnUnusableTMPDIR(t *testing.T) {
	for _, folder := range []string{"/proc", "/dev/null/absent"} {
		job := mpitest.Job{Env: []string{"TMPDIR=" + folder}}
		if strings.HasPrefix(spmd.MPIVersion(), "Open MPI v5") {
			job.Run(t, program("nil")...).FailedOnce(t, os.Args[0], "TMPDIR", folder)
		} else {
			job.Succeed(t, program("nil")...)
		}
	}
}

func TestThreadsFitTheAffinityMask(t *testing.T) {
	mpitest.Need(t, "two cores", runtime.NumCPU() >= 2)
	for _, c := range []struct {
		ranks      int
		cpus, want string
	}{{0, "0-1", "2 false"}, {0, "0", "1 false"}, {2, "0-1", "1 false"}, {2, "0", "1 true"}, {3, "0-1", "1 true"}} {
		o := mpitest.Job{Ranks: c.ranks}.Succeed(t, append([]string{"taskset", "-c", c.cpus}, program("cores")...)...)
		if got := strings.Count(o.Stdout, c.want); got != max(c.ranks, 1) {
			t.Errorf("%d ranks on cores %s: want %q from each, got %v", c.ranks, c.cpus, c.want, o)
		}
	}
}

func TestSmallSharedMemoryIsAClearError(t *testing.T) {
	mpitest.NeedRoot(t, "unshare")
	job := mpitest.Job{Ranks: 2, Wrapper: []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"`, "sh"}}
	job.Run(t, program("big-window")...).FailedOnce(t, os.Args[0], "needs 100.0 MiB", "/dev/shm has")
}

func TestUsersOwnMCASettingsWin(t *testing.T) {
	if !strings.HasPrefix(spmd.MPIVersion(), "Open MPI v4") {
		t.Skip("the settings are Open MPI 4's")
	}
	for setting, want := range map[string]string{"sm": "2 nodes, messages", "pt2pt": "4 nodes, MPI RMA"} {
		o := mpitest.Job{Ranks: 4, TwoHosts: true, Env: []string{"OMPI_MCA_osc=" + setting}}.Succeed(t, program("suite")...)
		if !strings.Contains(o.Stdout, want) || strings.Count(o.Stderr, "MPI has no") != 1 {
			t.Errorf("osc=%s: want %q and one notice, got %v", setting, want, o)
		}
	}
}
