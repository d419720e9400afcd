// Package cuda is the device that runs on an NVIDIA GPU. It serves package train, and is not meant for other programs.
//
// It finds the driver, NVRTC, cuBLAS and NCCL when it runs, so nothing of CUDA is needed to build it.
// Weights and moments stay on the GPU. Work is queued, and waited for only when a result is needed.
package cuda

import (
	"cmp"
	"os"
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// Options are a device's settings.
type Options struct {
	kernels.Options
	// Clip is the largest norm of a gradient that the device updates by, if it is not 0.
	Clip float64
	// Tensor is "tf32" or "bf16" to let products round their factors that far. It needs sm_80 or later.
	Tensor string
	// Plain keeps to the simplest kernels, which use no tensor cores.
	Plain bool
	// Positions says that the samples' records are chess positions.
	Positions bool
	// GPUMemory, if set, is the account that all of the device's memory on the GPU is taken from.
	GPUMemory *memory.Account
	// Wait returns when ready does.
	Wait func(ready func() bool)
	// Busy does long work on the host, on any goroutine.
	Busy func(work func() error) error
}

// A Set is some samples, and any pass over those of them that a device will be given.
type Set struct {
	Samples *kernels.Samples
	Pass    kernels.Pass
}

// A Device implements [kernels.Device]. Only the goroutine that made it may use it, and stays on its thread until
// Close. Update takes one part, for the whole layout or all past a table. Methods panic with an [Error].
type Device[T simd.Float] struct {
	*context
	*plan
	selection  *kernels.Selection[T]
	parameters kernels.Parameters[T]
	threads    int
	graphs     bool
	stepKey    uint32

	residents residents
	feeds     map[feedKey]*feed
	staging   *stagingBuffer // of the current batch, which is its last step
	updates   int            // the staging buffer's first steps, which have their coefficients and wait for a launch
	queued    bool           // Backpropagate has been asked for, and not launched

	staged     []T // pinned, in the GPU's layout: gradients on their way in or out, or parameters
	touched    []int32
	downloaded bool    // the staged array has the current gradient
	step       []step  // pinned: one, for an update by a sum
	stepAt     address // its twin
	counted    []tally // pinned: one
	stopwatch
}

// ruleOf returns the options' rule if the parameters have its moments, or else the first rule that keeps as many as
// they have. So a device that only computes gradients needs no moments.
func ruleOf[T simd.Float](parameters *kernels.Parameters[T], o *Options) simd.Rule {
	moments := len(arraysOf(parameters)) - 1
	rules := append([]simd.Rule{o.Rule}, simd.Rules()...)
	return rules[slices.IndexFunc(rules, func(r simd.Rule) bool { return r.Moments() == moments })]
}

// arraysOf returns the host's weights, and the moments that there are.
func arraysOf[T simd.Float](parameters *kernels.Parameters[T]) [][]T {
	all := [][]T{parameters.W, parameters.M, parameters.V}
	for all[len(all)-1] == nil {
		all = all[:len(all)-1]
	}
	return all
}

// planFor returns a plan with its kernels chosen.
func planFor[T simd.Float](gpu *GPU, net kernels.Net, o Options, rule simd.Rule) *plan {
	o.Plain = o.Plain || gpu.Distrust != ""
	p := newPlan[T](gpu.hardware, net, &o, rule)
	p.adopt(p.choose(&o))
	return p
}

// Bytes returns the least memory that a device takes on the GPU, apart from any samples that it keeps there.
func Bytes[T simd.Float](gpu *GPU, net kernels.Net, o Options, rule simd.Rule) (total int) {
	p := planFor[T](gpu, net, o, rule)
	p.allocate(func(_ string, bytes int) address {
		total += bytes
		return 0
	})
	return total + stagingBuffers*p.chosenBytes()
}

// New copies the parameters to the GPU, and those of the sets that fit. Using only these, the device allocates nothing
// more that it needs. If memory runs out, the error is [memory.ErrExhausted].
//
// Kernels that are new to the GPU first have a trial on the first set. If they fail it, the device takes the plain
// ones, and [GPU.Distrust] says why.
func New[T simd.Float](
	gpu *GPU, net kernels.Net, parameters kernels.Parameters[T], o Options, sets ...Set,
) (*Device[T], error) {
	if o.Tensor != "" && gpu.arch < 80 {
		return nil, &Error{what: gpu.String(), cause: "--precision " + o.Tensor + " needs sm_80 or later; use f32"}
	}
	rule := ruleOf(&parameters, &o)
	if len(sets) > 0 {
		if err := trust[T](gpu, net, o, rule, sets[0].Samples); err != nil {
			return nil, err
		}
	}
	return newDevice(gpu, planFor[T](gpu, net, o, rule), parameters, o, sets)
}

func newDevice[T simd.Float](
	gpu *GPU, p *plan, parameters kernels.Parameters[T], o Options, sets []Set,
) (_ *Device[T], err error) {
	d := &Device[T]{
		context:    &context{gpu: gpu, wait: o.Wait, account: cmp.Or(o.GPUMemory, new(memory.Account))},
		plan:       p,
		parameters: parameters,
		threads:    o.Threads,
		graphs:     os.Getenv("CONVOY_CUDA_GRAPHS") != "0",
		residents:  residents{map[*byte]address{}, map[*kernels.Sparse]*residentLists{}},
		feeds:      map[feedKey]*feed{},
	}
	d.selection = kernels.NewSelection[T](p.net, &kernels.Options{Capacity: p.room, Entries: o.Entries}, o.Memory)
	defer func() {
		if err != nil {
			d.abandon()
		}
	}()
	defer Catch(&err)
	d.open()
	d.prepare(d.context, o.Busy)
	d.staged = d.pin[T](int(d.Size) + d.marks())
	d.counted = d.pin[tally](1)
	d.step = d.pin[step](1)
	d.stepAt = d.context.allocate("the steps", sizeOf[step]())
	if d.tableLearns() {
		d.touched = d.pin[int32](int(d.Sparse.Rows))
	}
	d.started, d.stopped = d.newEvent(timed), d.newEvent(timed)
	d.sendParameters()
	for _, s := range sets {
		d.feedOf(s.Samples, s.Pass)
	}
	return d, nil
}

// Kernels names those that take the device's steps.
func (d *Device[T]) Kernels() string {
	switch {
	case d.plain:
		return "plain"
	case d.persistent != nil:
		return d.persistentKind
	case d.blas != nil:
		return "cuBLAS"
	}
	return "tiled"
}

// SetStepKey implements [kernels.Device].
func (d *Device[T]) SetStepKey(key uint32) { d.stepKey = key }

// Load implements [kernels.Device].
func (d *Device[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	pass, order := passOf(batch)
	f := d.feedOf(samples, pass)
	if !d.staging.isOpenFor(f) || d.updates < len(d.staging.steps) {
		d.flush()
		d.nextStaging(f)
	}
	return d.fill(batch, order, min(n, d.capacity))
}

// Backpropagate implements [kernels.Device]. It puts the work off, so that it can share a launch with Update.
func (d *Device[T]) Backpropagate(func(int)) {
	d.queued = true
	d.downloaded = false
}

// learn has the current step update by its own gradient. The launch waits for as many steps as it can take.
func (d *Device[T]) learn(s *simd.Step) {
	t := d.staging
	current := len(t.steps) - 1
	t.steps[current].Coefficients = d.coefficientsOf(s)
	d.queued = false
	if t.launched { // with the steps before this one
		d.launchSteps(current, current+1, true)
		return
	}
	d.updates++
	if !t.isOpenFor(t.feed) {
		d.flush()
	}
}

// flush launches all that has been put off.
func (d *Device[T]) flush() {
	if d.updates > 0 {
		d.launchSteps(0, d.updates, true)
		d.updates = 0
	}
	if d.queued {
		d.queued = false
		d.launchSteps(len(d.staging.steps)-1, len(d.staging.steps), false)
	}
}

func (d *Device[T]) launchSteps(first, end int, learns bool) {
	d.deliver(first, end)
	timing := d.startTiming(end - first)
	if d.graphs && d.persistent == nil {
		d.replay(learns)
	} else {
		d.train(learns)
	}
	record(d.staging.done, d.compute)
	if timing {
		record(d.stopped, d.compute)
	}
}

// Wait returns when the GPU has done all that it was asked to.
func (d *Device[T]) Wait() {
	d.flush()
	d.finish(d.compute)
}

// Loss implements [kernels.Device].
func (d *Device[T]) Loss() (sum float64, sound int) {
	t := d.takeTally()
	return t.Score.Loss, int(t.Sound)
}

// takeTally clears all but the mark of failure.
func (d *Device[T]) takeTally() tally {
	d.flush()
	receive(simd.As[byte](d.counted), d.Tally, d.compute)
	check("clearing", driver.Fill(d.Tally, 0, uint64(sizeOf[tally]()-sizeOf[int32]()), d.compute))
	d.finish(d.compute)
	return d.counted[0]
}

// Close implements [kernels.Device].
func (d *Device[T]) Close() { d.close() }
