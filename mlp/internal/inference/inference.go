// Package inference runs a trained net over a set: on the CPUs of all ranks, or on the GPUs of the workers.
// Its functions are collective, except where they say otherwise.
package inference

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/device"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/schema"
	"github.com/convoy/convoy/spmd"
)

// A Runner is a trained net that is ready to run.
type Runner struct {
	predictor model.Predictor // nil on a rank that takes no rows
	team      *spmd.Team
	first     int // the first rank that takes rows
	threads   int
	closeGPU  func() // nil on CPUs

	// For blocks on a GPU: the set that has each in turn, the samples that the GPU was opened for, and how it was.
	onGPU     *sampler.Set
	madeFor   kernels.Samples
	openAgain func() error
}

// OnCPUs returns a runner for a predictor. It is not collective.
func OnCPUs(team *spmd.Team, threads int, p model.Predictor) *Runner {
	return &Runner{predictor: p, team: team, threads: threads}
}

// RepaysGPUs reports whether the CPUs would take longer over a set than GPUs take to start.
func RepaysGPUs(team *spmd.Team, threads int, net kernels.Net, set *sampler.Set) bool {
	return repaysGPUs(team, threads, model.RowWork(net), set.Rows())
}

func repaysGPUs(team *spmd.Team, threads, rowWork, rows int) bool {
	const leastWork = 1 << 36 // multiplications for a thread, which take it over a second
	all := []int{threads}
	collectives.Allreduce(team, all, all, spmd.Sum)
	return float64(rows)*float64(rowWork) >= leastWork*float64(all[0])
}

// OnGPUs readies the workers' GPUs for a set. It fails on all ranks if it does on one.
func OnGPUs[T simd.Float](
	team *spmd.Team, net kernels.Net, columns *schema.Schema, weights []T, set *sampler.Set,
) (*Runner, error) {
	return membersOnGPUs(team, net, columns, [][]T{weights}, set)
}

func membersOnGPUs[T simd.Float](
	team *spmd.Team, net kernels.Net, columns *schema.Schema, members [][]T, set *sampler.Set,
) (*Runner, error) {
	r := &Runner{team: team, first: plan.FirstGPURank(team.Size()), threads: 1, closeGPU: func() {}}
	var own error
	if team.Rank() >= r.first {
		own = r.openGPU(net, columns, members, set)
	}
	rank, err := ranks.FirstError(team, own)
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("rank %d: %w", rank, err)
	}
	return r, nil
}

// openGPU puts each member's weights on the rank's GPU. It is not collective.
func (r *Runner) openGPU[T simd.Float](net kernels.Net, columns *schema.Schema, all [][]T, set *sampler.Set) error {
	gpu, err := device.FindGPU(r.team)
	if err != nil {
		return err
	}
	r.onGPU, r.madeFor = set, set.Samples
	r.openAgain = func() error { return r.openGPU(net, columns, all, set) }
	o := forwardOptions(r.team, net, set)
	o.Positions = columns.IsChess()
	var forwarders []*cuda.Forwarder[T]
	r.closeGPU = func() {
		for _, f := range slices.Backward(forwarders) {
			f.Close()
		}
	}
	inputs := &set.Samples
	if len(all) > 1 {
		inputs = new(cpu.WithoutTargets(inputs))
	}
	var members []cpu.Member[T]
	for _, weights := range all {
		f, err := cuda.NewForwarder(gpu, net, weights, o, inputs)
		if err != nil {
			return err
		}
		forwarders = append(forwarders, f)
		members = append(members, boundForwarder[T]{f, inputs})
	}
	var whole model.Forwarder[T] = forwarders[0]
	if len(all) > 1 {
		whole, err = cpu.NewEnsemble(net, members, o.Capacity)
	}
	r.predictor = model.PredictorOn(whole, net, columns)
	return err
}

// A boundForwarder always reads the samples that it was made with, which are on its GPU.
type boundForwarder[T simd.Float] struct {
	*cuda.Forwarder[T]
	samples *kernels.Samples
}

func (f boundForwarder[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	if samples.Transient {
		*f.samples = *samples
	}
	return f.Forwarder.Load(f.samples, batch, n)
}

func forwardOptions(team *spmd.Team, net kernels.Net, set *sampler.Set) cuda.Options {
	const mostRows, mostValues = 8192, 1 << 24
	values := 0 // of a row, in all layers
	for l := range net.Layers() {
		values += net.Passed(l)
	}
	if net.EmbeddingBag == nil {
		values += net.Widths[0]
	}
	o := device.Waits(team)
	o.Threads = 1
	o.Capacity = max(1, min(set.Rows(), mostRows, mostValues/values))
	if set.Sparse != nil {
		o.Entries = net.EmbeddingBag.Bags * plan.ListsOf(&set.Samples).Room(o.Capacity)
	}
	return o
}

// Options say where a stored model runs.
type Options struct {
	Device  string // the value of --device
	Threads int
	// StreamedRows is about how many the data has, if the set is only a sample of it.
	StreamedRows int
	Log          *zap.SugaredLogger
}

// Open readies a stored model for a set, on the device that was asked for or that is quicker.
func Open(team *spmd.Team, m *model.Model, set *sampler.Set, o Options) (*Runner, error) {
	triesGPUs := o.Device == "cuda"
	if !triesGPUs && o.Device != "cpu" && !m.IsInteger() {
		rowWork := len(m.Members()) * model.RowWork(m.Net)
		triesGPUs = repaysGPUs(team, o.Threads, rowWork, max(set.Rows(), o.StreamedRows))
	}
	if o.StreamedRows > 0 {
		set = transientCopy(set)
	}
	if triesGPUs {
		r, err := modelOnGPUs(team, m, set)
		if err == nil {
			o.Log.Debug("the model runs on GPUs")
			return r, nil
		}
		if o.Device == "cuda" {
			return nil, fmt.Errorf("--device cuda: %w", err)
		}
		o.Log.Debugf("the model runs on CPUs, since GPUs cannot be used: %v", err)
	}
	p, err := m.Predictor()
	return OnCPUs(team, o.Threads, p), err
}

// Score returns a stored model's score on the rank's share of a set, which it also adds to the tally.
func Score(team *spmd.Team, m *model.Model, set *sampler.Set, tally *quality.Tally, o Options) (kernels.Score, error) {
	r, err := Open(team, m, set, o)
	if err != nil {
		return kernels.Score{}, err
	}
	defer r.Close()
	return r.Score(set, tally), nil
}

func modelOnGPUs(team *spmd.Team, m *model.Model, set *sampler.Set) (*Runner, error) {
	switch {
	case m.IsInteger():
		return nil, errors.New("an exported model's integers run on the CPU; leave the flag out")
	case m.Element() == simd.Float64:
		return weightsOnGPUs[float64](team, m, set)
	}
	return weightsOnGPUs[float32](team, m, set)
}

func weightsOnGPUs[T simd.Float](team *spmd.Team, m *model.Model, set *sampler.Set) (*Runner, error) {
	members, err := m.EachMember(model.WeightsOf[T])
	if err != nil {
		return nil, err
	}
	return membersOnGPUs(team, m.Net, m.Schema, members, set)
}

// run does work that uses the predictor: on the rank's own goroutine, which a GPU needs, or else beside it.
func (r *Runner) run(work func()) {
	if r.closeGPU != nil {
		work()
		return
	}
	err := r.team.Busy(func() error {
		work()
		return nil
	})
	if err != nil {
		r.team.Fail(err)
	}
}

// workers returns the number of ranks that take rows.
func (r *Runner) workers() int { return r.team.Size() - r.first }

// Score returns the score of the rank's share of a set, and adds those rows to the tally unless it is nil.
func (r *Runner) Score(set *sampler.Set, tally *quality.Tally) (own kernels.Score) {
	if worker := r.team.Rank() - r.first; worker >= 0 {
		lo, hi := ranks.EvenShare(set.Rows(), worker, r.workers())
		r.run(func() { own = r.predictor.Score(set, lo, hi, r.threads, tally) })
	}
	return own
}

// Close releases any GPU.
func (r *Runner) Close() {
	if r.closeGPU != nil {
		r.closeGPU()
	}
}
