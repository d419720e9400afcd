package train

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/batch"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A trainer is one rank's part in a run.
type trainer[T simd.Float] struct {
	*job
	layout, whole *kernels.Layout // of the parameters, and of the net; they differ with adapters
	parameters    kernels.Parameters[T]
	best          []T // weights, when stopping early
	merged        []T // the net's weights, with adapters
	device        *batch.Device[T]
	gpuDevice     *cuda.Device[T] // inside it, if that is a GPU
	gpuBusy       time.Duration   // that of earlier ones
	gpuMemory     memory.Account
	sumsOnGPUs    bool // no gradient passes through a host
	distrusts     bool // the log has said that a GPU has only its plain kernels
	manager       manager
	predictor     model.Predictor
	keeper        keeper[T]
	aggregator    aggregator[T] // the same, in synchronous training
	exchange      *exchange[T]  // the same, in an asynchronous mode
	pushes        *Pushes
	bytesSent     int
	stored        *model.Model // a checkpoint's, which reads the arrays whenever it is written
	saves         int
	saving        time.Duration
	await         func(n int) // the aggregator's
	clock         clock

	order     data.Order
	update    simd.Step
	samples   int     // in the current step, on all ranks
	loss      float64 // this rank's sum since the last meeting
	unchecked int     // steps in a row, up to the current one, whose loss the device still has
	failedAt  int     // the first step, from 1, whose loss on this rank was not finite
}

func train[T simd.Float](ctx context.Context, j *job) (summary *Summary, err error) {
	defer cuda.Catch(&err)
	options := j.deviceOptions()
	t := &trainer[T]{job: j, layout: kernels.LayoutFor[T](j.net, &options), whole: kernels.NewLayout[T](j.net)}
	if j.gpu != nil {
		defer j.gpu.Open()()
	}
	j.startSizing()
	if err := t.planMemory(); err != nil {
		return nil, err
	}
	defer j.close()
	if err := j.open(); err != nil {
		return nil, err
	}
	j.startSizing()
	if err := t.prepare(); err != nil {
		return nil, err
	}
	if err := t.openDevice(); err != nil {
		return nil, err
	}
	t.describe()
	stopped, err := t.runFlushingDenormals(ctx)
	if err == nil {
		t.reportDistrust()
		summary, err = t.finish(stopped)
	}
	if err == nil { // or else the job is about to end, and other ranks may not be here
		t.device.Close()
		t.keeper.Free()
	}
	return summary, err
}

func (t *trainer[T]) runFlushingDenormals(ctx context.Context) (stopped bool, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer simd.RestoreMode(simd.FlushDenormals())
	if t.gpu != nil {
		stop := t.gpu.Watch()
		defer func() { t.readings = stop() }()
	}
	if t.exchange != nil {
		return t.exchange.run(ctx)
	}
	return t.run(ctx)
}

// prepare gives all ranks the same weights, and their part of the optimiser's state.
func (t *trainer[T]) prepare() (err error) {
	if t.asynchronous() {
		t.exchange = newExchange(t)
		t.keeper = t.exchange
	} else {
		if t.aggregator, err = newAggregator(t); err != nil {
			return err
		}
		t.keeper, t.await = t.aggregator, t.aggregator.Await
	}
	if t.parameters.State = t.keeper.Parameters(); t.Patience > 0 {
		t.best = simd.Alloc[T](t.layout.Size)
	}
	if t.LoRARank > 0 {
		t.parameters.Base, t.merged = simd.Alloc[T](t.whole.Size), simd.Alloc[T](t.whole.Size)
	}
	if err := t.team.Busy(t.restore); err != nil {
		return err
	}
	t.keeper.Begin()
	if t.init != nil || t.resumed != nil {
		t.init, t.resumed = nil, nil
		debug.FreeOSMemory()
	}
	t.team.Barrier()
	t.predictor, err = model.NewPredictor(t.net, t.data.Schema, t.netWeights(t.parameters.W))
	return err
}

// withMoments returns the weights, and new moments if the rank updates any.
func (t *trainer[T]) withMoments(weights []T) simd.State[T] {
	state := simd.State[T]{W: weights}
	if rule := t.Optimizer.Rule(); rule.Moments() > 0 && t.updates() {
		if state.M = simd.Alloc[T](t.layout.Size); rule.Moments() > 1 {
			state.V = simd.Alloc[T](t.layout.Size)
		}
	}
	return state
}

// netWeights returns the net's own for some trained ones. With adapters, they last until the next call.
func (t *trainer[T]) netWeights(trained []T) []T {
	if t.LoRARank == 0 {
		return trained
	}
	cpu.Merge(t.merged, t.net, t.layout, kernels.Parameters[T]{W: trained, Base: t.parameters.Base})
	return t.merged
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

func (t *trainer[T]) describe() {
	rows := fmt.Sprintf("%d training rows", t.data.Train.Rows())
	if set := t.data.Validation; set != nil {
		rows += fmt.Sprintf(", %d for validation", set.Rows())
	}
	if set := t.data.Test; set != nil {
		rows += fmt.Sprintf(", %d for testing", set.Rows())
	}
	how := "aggregate " + t.Aggregate
	if t.sumsOnGPUs {
		how += ", summed on the GPUs"
	}
	if t.asynchronous() {
		how = "mode " + t.Mode
	}
	t.log.Infof("data: %s; loaded in %.2f s", rows, t.loadSeconds)
	t.log.Infof("network: %s, loss %s, %d parameters in %s", t.describeNet(), t.net.Loss, t.net.Parameters(), t.Precision)
	course := fmt.Sprintf("batch %d, %d steps", t.Batch, t.lastStep)
	if t.AutoBatch {
		course = fmt.Sprintf("an automatic batch from %d to %d", t.Batch, t.tuner.Most)
	} else if t.varies {
		course = fmt.Sprintf("batches of %d tokens, about %d samples", t.BatchTokens, t.Batch)
	}
	t.log.Infof("optimizer: %s, lr %v, %s", t.Optimizer.Name, t.Optimizer.Rate, course)
	if table := t.layout.Table(); !t.Optimizer.Lazy && t.Optimizer.Rule().Moments() > 0 && !t.asynchronous() && table.End() > 1<<20 && table.Rows > 16*t.touched(t.fullBatch()) {
		t.log.Infof("a step touches few of the %d rows, but updates all that it has ever touched; --lazy updates just its own, and is far faster", table.Rows)
	}
	t.log.Infof("device: %s; ranks %d, nodes %d, threads %d a rank; %s", t.deviceNote, t.team.Size(), len(t.team.Nodes()), t.threads(t.team), how)
	t.log.Infof("output: %s", t.Out)
}
