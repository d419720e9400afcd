package train

import (
	"context"
	"fmt"
	"runtime"

	"github.com/dustin/go-humanize"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A trainer is one rank's part in a run.
type trainer[T simd.Float] struct {
	*job
	layout     *kernels.Layout
	parameters kernels.Parameters[T]
	best       []T // weights, when stopping early
	device     kernels.Device[T]
	gpuDevice  *cuda.Device[T] // the same, if it is a GPU
	predictor  model.Predictor
	aggregator aggregator[T]
	exchange   *exchange[T] // the same, in an asynchronous mode
	pushes     *Pushes
	await      func(n int) // the aggregator's
	clock      clock

	order     data.Order
	update    simd.Step
	samples   int     // in the current step, on all ranks
	loss      float64 // this rank's sum since the last meeting
	unchecked int     // steps in a row, up to the current one, whose loss the device still has
	failedAt  int     // the first step, from 1, whose loss on this rank was not finite
}

func train[T simd.Float](ctx context.Context, j *job) (summary *Summary, err error) {
	defer cuda.Catch(&err)
	t := &trainer[T]{job: j, layout: kernels.NewLayout[T](j.net)}
	t.rootShare = t.balance()
	if err := t.checkMemory(); err != nil {
		return nil, err
	}
	defer j.close()
	if err := j.open(); err != nil {
		return nil, err
	}
	if err := t.prepare(); err != nil {
		return nil, err
	}
	if err := t.openDevice(); err != nil {
		return nil, err
	}
	t.describe()
	stopped, err := t.runFlushingDenormals(ctx)
	if err == nil {
		summary, err = t.finish(stopped)
	}
	if err == nil { // or else the job is about to end, and other ranks may not be here
		t.device.Close()
		t.aggregator.Free()
	}
	return summary, err
}

func (t *trainer[T]) runFlushingDenormals(ctx context.Context) (stopped bool, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer simd.RestoreMode(simd.FlushDenormals())
	if t.exchange != nil {
		return t.exchange.run(ctx)
	}
	return t.run(ctx)
}

// prepare gives all ranks the same weights, and their part of the optimiser's state.
func (t *trainer[T]) prepare() (err error) {
	if t.asynchronous() {
		t.exchange = newExchange(t)
		t.aggregator = t.exchange
	} else {
		t.aggregator = newAggregator(t)
	}
	t.await, t.parameters.W = t.aggregator.Await, t.aggregator.Weights()
	if rule := t.Optimizer.Rule(); rule >= simd.Momentum && t.updates() {
		if t.parameters.M = simd.Alloc[T](t.layout.Size); rule >= simd.Adam {
			t.parameters.V = simd.Alloc[T](t.layout.Size)
		}
	}
	if t.Patience > 0 {
		t.best = simd.Alloc[T](t.layout.Size)
	}
	if err := t.team.Busy(t.restore); err != nil {
		return err
	}
	if slots, ok := t.aggregator.(*slotAggregator[T]); ok {
		slots.mirror(0, t.layout.Size)
	}
	t.init, t.resumed = nil, nil
	t.predictor, err = model.NewPredictor(t.net, t.data.Schema, t.parameters.W)
	t.team.Barrier()
	return err
}

// updates reports whether the rank applies the optimiser to any weights.
func (j *job) updates() bool {
	if j.asynchronous() { // a worker's moments are its own affair
		return j.team.Rank() == 0 && (j.Mode == "async" || j.Mode == "delayed")
	}
	return j.team.Rank() == 0 || j.Aggregate == "sharded" || j.replicated()
}

// replicated reports whether each rank has weights of its own, and not one copy for each node.
func (j *job) replicated() bool {
	return j.Aggregate == "mpi" || j.onGPUs || j.asynchronous() || j.solo()
}

// balance returns the share of a batch that makes rank 0, which also aggregates, as quick as the others.
func (t *trainer[T]) balance() float64 {
	const leastWork = 1 << 13 // multiplications that take less time than a handover between ranks
	ranks, batch := float64(t.team.Size()), float64(t.fullBatch())
	switch {
	case t.DedicatedRoot:
		return 0
	case t.team.Size() == 1:
		return 1
	case t.Aggregate == "sharded" || t.Aggregate == "mpi":
		return 1 / ranks
	case t.fullBatch()*t.net.Parameters() <= leastWork:
		return 1
	}
	// The update costs as much as this many samples do.
	update := 14 + 2*float64(t.Optimizer.Rule()) + 2*ranks
	return max(0, (batch-update*(ranks-1))/ranks) / batch
}

func (j *job) fullBatch() int { return min(j.Batch, j.data.Train.Rows()) }

// share returns the rank's samples in a batch of n.
func (t *trainer[T]) share(n int) (lo, hi int) {
	root := int(t.rootShare*float64(n) + 0.5)
	if t.team.Rank() == 0 {
		return 0, root
	}
	lo, hi = evenShare(n-root, t.team.Rank()-1, t.team.Size()-1)
	return root + lo, root + hi
}

func (t *trainer[T]) capacity() int {
	if t.asynchronous() && t.team.Rank() > 0 {
		return t.fullBatch()
	}
	lo, hi := t.share(t.fullBatch())
	return max(hi-lo, 1) // no smaller batch gives a rank more
}

// checkMemory refuses a run that would be killed for its size.
func (t *trainer[T]) checkMemory() error {
	ranks, array := t.team.Node().Size(), float64(t.layout.Size*simd.ElementOf[T]().Size())
	// Weights and their moments, a slot for each other rank, and as much again while saving.
	arrays := float64(2*(1+int(t.Optimizer.Rule())) + ranks - 1)
	if t.replicated() {
		arrays += float64(ranks * (2 + int(t.Optimizer.Rule())))
	}
	batch := float64(cpu.Bytes[T](t.net)) * float64(t.fullBatch()) * float64(ranks) / float64(t.team.Size())
	if t.onGPUs {
		batch = 0
	} else if t.asynchronous() {
		batch *= float64(t.team.Size())
	}
	if limit := t.memory(); arrays*array+batch > float64(limit) {
		return fmt.Errorf("the %s network needs %s on this node and its batches %s, but there is %s; lower --hidden or --batch",
			Shape(t.net.Widths), humanize.IBytes(uint64(arrays*array)), humanize.IBytes(uint64(batch)), humanize.IBytes(uint64(limit)))
	}
	return nil
}

func (t *trainer[T]) describe() {
	rows := fmt.Sprintf("%d training rows", t.data.Train.Rows())
	if set := t.data.Validation; set != nil {
		rows += fmt.Sprintf(", %d for validation", set.Rows())
	}
	if set := t.data.Test; set != nil {
		rows += fmt.Sprintf(", %d for testing", set.Rows())
	}
	how := "aggregate " + t.Aggregate
	if t.asynchronous() {
		how = "mode " + t.Mode
	}
	t.log.Infof("data: %s; loaded in %.2f s", rows, t.loadSeconds)
	t.log.Infof("network: %s, %s, loss %s, %d parameters in %s", Shape(t.net.Widths), t.net.Activation, t.net.Loss, t.net.Parameters(), t.Precision)
	t.log.Infof("optimizer: %s, lr %v, batch %d, %d steps", t.Optimizer.Name, t.Optimizer.Rate, t.Batch, t.lastStep)
	t.log.Infof("device: %s; ranks %d, nodes %d, threads %d a rank; %s", t.deviceNote, t.team.Size(), len(t.team.Nodes()), t.threads(t.team), how)
	t.log.Infof("output: %s", t.Out)
}
