package conformance

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/spmd"
)

// overUCX returns a job whose nodes talk through UCX, as on InfiniBand. MPICH's build uses UCX by itself.
func overUCX(ranks, perNode int) mpitest.Job {
	return mpitest.Job{Ranks: ranks, Env: []string{
		fmt.Sprint("CONVOY_RANKS_PER_NODE=", perNode),
		"OMPI_MCA_pml=ucx",
		"OMPI_MCA_osc=sm,ucx",
		"OMPI_MCA_pml_ucx_tls=any",
		"OMPI_MCA_pml_ucx_devices=any",
		"UCX_TLS=sm,self",
	}}
}

// The output is compared whole, since UCX prints its warnings there.
func TestUCXPassesTheSuite(t *testing.T) {
	for _, job := range []mpitest.Job{overUCX(2, 1), overUCX(3, 2)} {
		if o := job.Succeed(t, program("suite")...); o.Stdout != "2 nodes, MPI RMA\n" {
			t.Error(o)
		}
	}
}

// servesPromptly counts the calls of KeepAlive that rank 0 needs to serve rank 1's updates.
// A few calls serve an update, where an MPI that makes progress on every 100th probe needs 100.
func servesPromptly(t *spmd.Team) {
	const updates, mostCalls = 40, 40 * 50
	w := spmd.NewWindow[int64](t, 1)
	if t.Rank() == 1 {
		for range updates {
			spmd.FetchAdd(w.At(0, 0), 1)
		}
		return
	}
	for calls := 0; atomic.LoadInt64(&w.Local()[0]) < updates; calls++ {
		if calls == mostCalls {
			t.Fail(fmt.Errorf("%d calls of KeepAlive served %d of %d updates", calls, w.Local()[0], updates))
		}
		time.Sleep(time.Millisecond)
		t.KeepAlive()
	}
}

func TestUCXServesOneSidedOperationsPromptly(t *testing.T) {
	overUCX(2, 1).Succeed(t, program("progress")...)
}

func showCacheSettings(*spmd.Team) {
	fmt.Println(os.Getenv("UCX_RCACHE_ENABLE"), os.Getenv("UCX_IB_REG_METHODS"))
}

func TestUCXRegistrationCachesAreOffUnlessAskedFor(t *testing.T) {
	for settings, want := range map[string]string{
		"": "n direct\n",
		"UCX_RCACHE_ENABLE=try UCX_IB_REG_METHODS=rcache": "try rcache\n",
	} {
		job := overUCX(1, 1)
		job.Env = append(job.Env, strings.Fields(settings)...)
		if o := job.Succeed(t, program("caches")...); o.Stdout != want {
			t.Errorf("want %q, got %v", want, o)
		}
	}
}
