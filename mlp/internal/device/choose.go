package device

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A Choice is the kind of device that a run's ranks train on.
type Choice struct {
	OnGPUs bool
	GPU    *cuda.GPU // this rank's
	Note   string    // for the log
}

// Choose takes GPUs if every worker has one, and CPUs if none has. Wanted is the value of --device. It is collective.
func Choose(team *spmd.Team, wanted string, log *zap.SugaredLogger) (Choice, error) {
	c := Choice{Note: fmt.Sprintf("cpu (%s)", simd.InUse())}
	if wanted == "cpu" {
		return c, nil
	}
	first := plan.FirstGPURank(team.Size())
	var absence error
	if team.Rank() >= first {
		c.GPU, absence = FindGPU(team)
		mayDoWithout := errors.Is(absence, cuda.ErrNoGPU) && wanted != "cuda"
		if absence != nil && !mayDoWithout {
			return c, fmt.Errorf("%w; to train on the CPU, say --device cpu", absence)
		}
	}
	found := ranks.Count(team, c.GPU != nil)
	if found == 0 {
		c.Note += ", as no GPU was found"
		return c, nil
	}
	if absence != nil {
		return c, fmt.Errorf("%w, but %d of the %d workers have one; give each a GPU, or say --device cpu",
			absence, found, team.Size()-first)
	}
	names := ranks.GatherBytes(team, fmt.Append(nil, c.GPU))
	for rank := first; rank < len(names); rank++ {
		log.Debugf("rank %d has %s", rank, names[rank])
	}
	c.OnGPUs = true
	c.Note = fmt.Sprintf("cuda (rank %d has %s)", first, names[first])
	return c, nil
}

// FindGPU returns a worker's GPU. The workers of a node take its GPUs in turn.
func FindGPU(team *spmd.Team) (gpu *cuda.GPU, err error) {
	user := team.Node().Rank()
	if slices.Contains(team.Nodes()[0], team.Rank()) {
		user -= plan.FirstGPURank(team.Size()) // rank 0 is on this node, and takes none
	}
	err = team.Busy(func() (err error) {
		gpu, err = cuda.Find(user)
		return err
	})
	return gpu, err
}

// Waits returns the options by which a rank waits for its GPU.
func Waits(team *spmd.Team) cuda.Options {
	return cuda.Options{Wait: func(ready func() bool) { team.Wait("its GPU", ready) }, Busy: team.Busy}
}
