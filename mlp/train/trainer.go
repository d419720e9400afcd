package train

import (
	"context"
	"errors"
	"math"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/async"
	"github.com/convoy/convoy/mlp/internal/average"
	"github.com/convoy/convoy/mlp/internal/backlog"
	"github.com/convoy/convoy/mlp/internal/budget"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/device"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/strategy"
	"github.com/convoy/convoy/mlp/internal/stream"
	"github.com/convoy/convoy/spmd"
)

// A trainer is one rank's part in a run.
type trainer[T simd.Float] struct {
	*job

	// These follow from the request, and adoptPlan sets them.
	request  plan.Request
	plan     *plan.Plan
	schedule plan.Schedule // the plan's, at the current batch
	traits   strategy.Traits
	shares   *strategy.Shares
	device   *device.Device[T]
	budget   budget.Manager[T]

	store    strategy.Store[T]
	strategy strategy.Strategy[T] // the store, in synchronous training
	exchange *async.Exchange[T]   // the store, in an asynchronous mode

	backlog *backlog.Keeper[T] // if the plan defers a table's updates
	stream  *stream.Stream     // if the data is streamed

	whole     *kernels.Layout // of the net, which is not the device's with adapters
	best      []T             // weights, when stopping early
	merged    []T             // the net's weights, with adapters
	predictor model.Predictor

	lastQuality *Quality // of the watched set after the last step, if it has been worked out

	average  *average.Average[T] // the rank's range of it
	averaged []T                 // all of it, when it is scored or saved

	state     checkpoint.State
	firstStep int          // the steps taken before this job
	saved     *model.Model // a checkpoint's, which reads the arrays whenever it is written
	savedAt   time.Time
	saves     int
	saveTime  time.Duration

	clock       metrics.Clock
	stepSeconds float64 // of late
	pushes      *Pushes
	readings    cuda.Utilisation
	distrusts   bool // the log has said that a GPU has only its plain kernels
}

// train does the rest of the run, in a precision.
func (j *job) train[T simd.Float](ctx context.Context) (_ *Summary, err error) {
	defer cuda.Catch(&err)
	if gpu := j.devices.GPU; gpu != nil {
		closeGPU := gpu.Open()
		defer closeGPU()
	}
	t := &trainer[T]{job: j, request: j.request[T](), whole: kernels.NewLayout[T](j.net)}
	t.budget = budget.Manager[T]{Team: j.team, NodeLimit: j.memory(), Coming: j.streamBytes(), Log: j.log}
	t.budget.Share = j.MemoryShare
	if j.member != nil {
		t.budget.Sharers = j.member.sharers
	}
	defer t.closeFolder()
	if err := t.prepare(); err != nil {
		return nil, err
	}
	t.describe()
	if t.streamed != nil {
		t.openStream()
		defer t.stream.Close()
		err = t.loadFirstWindow()
	}
	stopped := false
	if err == nil {
		stopped, err = t.run(ctx)
	}
	if errors.Is(err, errMoreClasses) {
		t.free()
	}
	if err != nil {
		return nil, err
	}
	t.reportDistrust()
	summary, err := t.finish(stopped)
	if err != nil { // the job is about to end, and other ranks may not be here to free anything
		return nil, err
	}
	t.free()
	return summary, nil
}

// free is collective.
func (t *trainer[T]) free() {
	t.device.Close()
	t.backlog.Free()
	t.store.Free()
}

// prepare leaves the rank ready for its first step. A run that is too large is refused before it makes a folder.
func (t *trainer[T]) prepare() error {
	if err := t.allotMemory(); err != nil {
		return err
	}
	resumed, err := t.openFolder(&t.state, t.plan.ScalesRate())
	if err != nil {
		return err
	}
	if resumed != nil {
		if err := t.resume(resumed.State); err != nil {
			return err
		}
		stored := resumed.Net
		if added := t.data.Schema.OutputWidth() - stored.Widths[stored.Layers()]; added > 0 {
			resumed.AddOutputs(added)
		}
	}
	if err := t.openStore(); err != nil {
		return err
	}
	if err := t.fillParameters(resumed); err != nil {
		return err
	}
	if t.init != nil || t.firstStep > 0 { // their files have been read into memory
		t.init = nil
		debug.FreeOSMemory()
	}
	t.team.Barrier()
	t.predictor, err = model.NewPredictor(t.net, t.data.Schema, t.netWeights(t.scored()))
	if err != nil {
		return err
	}
	return t.budget.Open(t.state.Step)
}

// adoptPlan makes the plan for the request as it now is. The device must not be open yet.
func (t *trainer[T]) adoptPlan() {
	t.plan = plan.New(t.request)
	t.schedule = t.plan.Schedule
	if t.plan.Asynchronous {
		t.traits = async.TraitsOf[T](t.Asynchrony)
	} else {
		t.traits = strategy.Find[T](t.plan.Strategy).Traits
	}
	if t.position().Samples <= t.schedule.MostSamples { // or else resume refuses the run
		t.schedule = t.schedule.At(t.schedule.Batch, t.position())
	}
	t.shares = strategy.NewShares(t.plan, t.traits, t.team.Rank())
	t.device = device.New[T](t.deviceConfig())
	t.budget.Traits = t.traits
	t.budget.Shares = t.shares
	t.budget.Device = t.device
}

// ruleOutStrategy adopts the next best plan.
func (t *trainer[T]) ruleOutStrategy() {
	t.request.RuledOut = append(t.request.RuledOut, t.plan.Strategy)
	t.adoptPlan()
}

func (t *trainer[T]) deviceConfig() device.Config {
	c := device.Config{
		Plan: t.plan,
		Team: t.team,
		GPU:  t.devices.GPU,
		Options: kernels.Options{
			Threads:  t.threads(t.team),
			Shared:   t.plan.Sharded && t.traits.ShardsWeights,
			Frozen:   t.Freeze,
			Decays:   t.Optimizer.DecayFactors(t.net.Layers()),
			Rule:     t.Optimizer.Rule(),
			Starts:   t.state.Starts,
			Lazy:     t.Optimizer.Lazy,
			Defers:   t.plan.Defers,
			LoRARank: t.LoRARank,
			Dropout:  kernels.Dropout(t.Dropout),
			BF16:     kernels.BF16{Layers: t.bf16Layers()},
		},
		Sets:      []*sampler.Set{t.data.Train},
		Tensor:    t.tensorPrecision(),
		Positions: t.data.Schema.IsChess(),
	}
	if t.traits.WholeBatch {
		c.Options.TensorParallel = &kernels.TensorParallel{Index: t.team.Rank(), Size: t.team.Size()}
	}
	if t.traits.DeviceClips {
		c.Clip = t.Optimizer.Clip
	}
	if set := t.watched(); set != nil && t.plan.WeightsOnGPUs() {
		c.Sets = append(c.Sets, set)
	}
	return c
}

// allotMemory adopts the best plan that fits.
func (t *trainer[T]) allotMemory() error {
	t.adoptPlan()
	for {
		err := t.budget.Allot(Shape(t.net.Widths))
		if !errors.Is(err, budget.ErrCannotSplit) {
			return err
		}
		t.ruleOutStrategy()
	}
}

// openStore opens the plan's strategy, or else the next best.
func (t *trainer[T]) openStore() (err error) {
	env := strategy.Env[T]{Plan: t.plan, Team: t.team, Device: t.device, Clock: &t.clock}
	if t.plan.Asynchronous {
		t.exchange = async.Open(async.Env[T]{
			Env:      env,
			Settings: t.Asynchrony,
			Seed:     t.Seed,
			State:    &t.state,
			Course:   &async.WholeCourse{Schedule: &t.plan.Schedule, Samples: &t.data.Train.Samples, Order: t.orderOf},
		})
		t.store = t.exchange
		return nil
	}
	t.strategy, err = strategy.Find[T](t.plan.Strategy).Open(env)
	if unavailable, ok := errors.AsType[*strategy.UnavailableError](err); ok {
		t.log.Info(unavailable.Reason)
		t.ruleOutStrategy()
		return t.openStore()
	}
	t.store = t.strategy
	return err
}

// run trains until the run is finished, or is stopped.
func (t *trainer[T]) run(ctx context.Context) (stopped bool, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer simd.RestoreMode(simd.FlushDenormals()) // Adam's moments decay into denormals, which are slow
	if gpu := t.devices.GPU; gpu != nil {
		stop := gpu.Watch()
		defer func() { t.readings = stop() }()
	}
	if t.exchange != nil {
		return t.runAsync(ctx)
	}
	return t.runSync(ctx)
}

// start has the ranks begin their first step together.
func (t *trainer[T]) start() {
	t.savedAt = time.Now()
	t.showProgress(math.NaN(), 0)
	t.team.Barrier()
	spans := 0
	if t.Trace {
		spans = metrics.TraceSpans(t.team.Size())
	}
	t.clock.Start(spans)
}

// runAsync takes one course, or one for each window of a stream.
func (t *trainer[T]) runAsync(ctx context.Context) (stopped bool, err error) {
	apart := t.team.Split(min(t.team.Rank(), 1), 0)
	defer apart.Free()
	t.start()
	for first := true; first || (!t.finished() && !stopped); first = false {
		if t.stream != nil && !t.finished() {
			if err := t.loadWindow(); err != nil {
				return false, err
			}
			if !t.stream.Has(t.state.Place) { // a window had no rows
				continue
			}
			t.exchange.Course = t.stream.Course(t.schedule, t.state.Place, t.state.Step)
		}
		stopped, err = t.runCourse(ctx, apart)
		if err != nil {
			return false, err
		}
	}
	return stopped, nil
}

// counted follows each asynchronous batch, on rank 0.
func (t *trainer[T]) counted() {
	if t.stream != nil {
		t.stream.Advance(&t.state.Place, 1)
		t.schedule = t.schedule.At(t.schedule.Batch, t.position())
	}
	t.averageOnServer()
}

// runCourse leaves all ranks with rank 0's state and weights. Of the team apart, rank 0's has only itself.
func (t *trainer[T]) runCourse(ctx context.Context, apart *spmd.Team) (stopped bool, err error) {
	type outcome struct {
		State   checkpoint.State
		Pushes  *Pushes
		Stopped bool
	}
	world := t.team
	if world.Rank() == 0 {
		t.team = apart // so that scoring and saving wait for no worker
		t.pushes, stopped, err = t.exchange.Serve(ctx, apart, async.Hooks{
			Counted:  t.counted,
			Record:   t.record,
			EndEpoch: t.endEpoch,
			Finished: t.finished,
			SaveDue:  t.saveDue,
			Save:     t.save,
			Diverged: t.diverged,
		})
		t.team = world
	} else {
		t.exchange.Work(ctx)
	}
	if err != nil {
		return false, err
	}
	result, err := ranks.ValueFromRoot(world, func() outcome { return outcome{t.state, t.pushes, stopped} })
	if err != nil {
		return false, err
	}
	t.state = result.State
	t.pushes = result.Pushes
	t.schedule = t.schedule.At(t.schedule.Batch, t.position())
	t.exchange.BroadcastWeights()
	collectives.Broadcast(world, t.best, 0)
	return result.Stopped, nil
}

func (t *trainer[T]) position() plan.Position {
	if s := t.streamed; s != nil {
		return plan.Position{Step: t.state.Step, Samples: s.layout.Progress(t.state.Place, s.layout.Rows)}
	}
	return plan.Position{Step: t.state.Step, Samples: t.state.Samples}
}

func (t *trainer[T]) finished() bool { return t.state.Step == t.schedule.LastStep || t.outOfPatience() }

func (t *trainer[T]) outOfPatience() bool {
	return t.Patience > 0 && len(t.state.History)-t.state.BestEpoch >= t.Patience
}

// batchAt returns the number of samples in the batch that starts where the order does.
func (t *trainer[T]) batchAt(order *sampler.Order) int {
	if t.BatchTokens > 0 {
		return order.Pack(t.BatchTokens)
	}
	return min(t.schedule.Batch, t.schedule.Rows-order.Start)
}

// netWeights returns the net's own weights for some trained ones. With adapters, they last until the next call.
func (t *trainer[T]) netWeights(trained []T) []T {
	if t.LoRARank == 0 {
		return trained
	}
	cpu.Merge(t.merged, t.net, t.device.Layout, kernels.Parameters[T]{W: trained, Base: t.device.Parameters.Base})
	return t.merged
}
