package train

import (
	"errors"
	"fmt"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// An inference is a trained net that is ready to run: on the CPUs of all ranks, or on the GPUs of the workers.
type inference struct {
	predictor model.Predictor // nil on a rank that takes no rows
	team      *spmd.Team
	first     int // rank that takes rows
	threads   int
	closeGPU  func() // nil on CPUs
}

func (c *Common) inferOnCPUs(team *spmd.Team, p model.Predictor) *inference {
	return &inference{predictor: p, team: team, threads: c.threads(team)}
}

// repaysGPUs reports whether the CPUs would take longer over a set than GPUs take to start. It is collective.
func (c *Common) repaysGPUs(team *spmd.Team, net kernels.Net, set *data.Set) bool {
	const leastWork = 1 << 36 // multiplications for a thread, which take it over a second
	threads := []int{c.threads(team)}
	collectives.Allreduce(team, threads, threads, spmd.Sum)
	return float64(set.Rows())*float64(model.RowWork(net)) >= leastWork*float64(threads[0])
}

// inferOnGPUs readies the workers' GPUs for a set. It is collective, and fails on all ranks if it does on one.
func inferOnGPUs[T simd.Float](
	team *spmd.Team, net kernels.Net, schema *data.Schema, weights []T, set *data.Set,
) (*inference, error) {
	in := &inference{team: team, first: firstGPURank(team), threads: 1, closeGPU: func() {}}
	note := ""
	if team.Rank() >= in.first {
		device, err := openForwarder(team, net, schema, weights, set)
		if err == nil {
			in.predictor = model.PredictorOn(device, net, schema)
			in.closeGPU = device.Close
		} else {
			note = err.Error()
		}
	}
	if rank, cause := firstNote(team, note); cause != "" {
		in.close()
		return nil, fmt.Errorf("rank %d: %s", rank, cause)
	}
	return in, nil
}

func openForwarder[T simd.Float](
	team *spmd.Team, net kernels.Net, schema *data.Schema, weights []T, set *data.Set,
) (*cuda.Forwarder[T], error) {
	gpu, err := findGPU(team)
	if err != nil {
		return nil, err
	}
	const mostRows, mostValues = 8192, 1 << 24
	values := 0 // of a row, in all layers
	for l := range net.Layers() {
		values += net.Passed(l)
	}
	if net.Table == nil {
		values += net.Widths[0]
	}
	o := gpuWaits(team)
	o.Threads = 1
	o.Capacity = max(1, min(set.Rows(), mostRows, mostValues/values))
	o.Positions = schema.IsChess()
	if set.Sparse != nil {
		o.Entries = net.Table.Bags * entriesOf(set, o.Capacity)
	}
	return cuda.NewForwarder(gpu, net, weights, o, &set.Samples)
}

// inferWith readies a stored model for a set, on the device that was asked for or that is quicker.
func (c *Common) inferWith(team *spmd.Team, m *model.Model, set *data.Set) (*inference, error) {
	onCPUs := c.Device == "cpu" || (c.Device != "cuda" && (m.IsInteger() || !c.repaysGPUs(team, m.Net, set)))
	if !onCPUs {
		in, err := modelOnGPUs(team, m, set)
		if err == nil {
			c.logger(team).Debug("the model runs on GPUs")
			return in, nil
		}
		if c.Device == "cuda" {
			return nil, fmt.Errorf("--device cuda: %w", err)
		}
		c.logger(team).Debugf("the model runs on CPUs, since GPUs cannot be used: %v", err)
	}
	p, err := m.Predictor()
	return c.inferOnCPUs(team, p), err
}

func modelOnGPUs(team *spmd.Team, m *model.Model, set *data.Set) (*inference, error) {
	switch {
	case m.IsInteger():
		return nil, errors.New("an exported model's integers run on the CPU; leave the flag out")
	case m.Element() == simd.Float64:
		return weightsOnGPUs[float64](team, m, set)
	}
	return weightsOnGPUs[float32](team, m, set)
}

func weightsOnGPUs[T simd.Float](team *spmd.Team, m *model.Model, set *data.Set) (*inference, error) {
	weights, err := model.WeightsOf[T](m)
	if err != nil {
		return nil, err
	}
	return inferOnGPUs(team, m.Net, m.Schema, weights, set)
}

// run does work that uses the predictor: on the rank's own goroutine, which a GPU needs, or else beside it.
func (in *inference) run(work func()) {
	if in.closeGPU != nil {
		work()
		return
	}
	err := in.team.Busy(func() error {
		work()
		return nil
	})
	if err != nil {
		in.team.Fail(err)
	}
}

// workers returns the number of ranks that take rows.
func (in *inference) workers() int { return in.team.Size() - in.first }

// score returns that of the rank's share of a set.
func (in *inference) score(set *data.Set) (own kernels.Score) {
	if in.team.Rank() >= in.first {
		lo, hi := evenShare(set.Rows(), in.team.Rank()-in.first, in.workers())
		in.run(func() { own = in.predictor.Score(set, lo, hi, in.threads) })
	}
	return own
}

func (in *inference) close() {
	if in.closeGPU != nil {
		in.closeGPU()
	}
}
