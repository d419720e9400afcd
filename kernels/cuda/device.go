// Package cuda is the device that runs on an NVIDIA GPU. It serves package train, and is not meant for other programs.
//
// It finds the driver, NVRTC and cuBLAS when it runs, so nothing of CUDA is needed to build it.
// Weights and moments stay on the GPU. Work is queued, and waited for only when a result is needed.
package cuda

import (
	"os"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// Options are a device's settings.
type Options struct {
	kernels.Options
	// Clip is the largest norm of the device's own gradient, if it is not 0. Then Update takes no other.
	Clip float64
	// Tensor is "tf32" or "bf16" to round the factors of wide products, which then run on tensor cores.
	Tensor string
	// Wait returns when ready does.
	Wait func(ready func() bool)
}

// A Device implements [kernels.Device]. Only the goroutine that made it may use it, and stays
// on its thread until Close. Update takes the whole layout, and one part. Methods panic with an [Error].
type Device[T simd.Float] struct {
	*context
	*plan
	layout     *kernels.Layout
	parameters kernels.Parameters[T]
	threads    int
	graphs     bool

	feeds  map[*kernels.Samples]*feed
	tables map[*byte]address
	tray   *tray // of the current batch

	queued   bool // Backpropagate has been asked for, and not launched
	leaving  bool // the gradient is on its way to the host
	staged   []T  // pinned, in the GPU's layout: gradients on their way in or out, or parameters
	step     []byte
	stepAt   address
	counted  []byte // a tally
	computed handle
	arrived  []handle // each layer's gradient, on the host
	stopwatch
}

// New copies the parameters to the GPU.
func New[T simd.Float](program *Program, net kernels.Net, parameters kernels.Parameters[T], o Options) (_ *Device[T], err error) {
	d := &Device[T]{
		context: &context{gpu: program.gpu, wait: o.Wait}, plan: newPlan(net, &o, simd.ElementOf[T]()),
		layout: kernels.NewLayout[T](net), parameters: parameters, threads: o.Threads, graphs: os.Getenv("CONVOY_CUDA_GRAPHS") != "0",
		feeds: map[*kernels.Samples]*feed{}, tables: map[*byte]address{},
	}
	defer func() {
		if err != nil {
			d.abandon()
		}
	}()
	defer Catch(&err)
	d.open()
	d.prepare(d.context, program, simd.Rule(len(d.arrays())-1), o.Tensor)
	d.staged, d.counted = simd.As[T](d.pinned(d.bytes())), d.pinned(len(bytesOf(&tally{})))
	d.step, d.stepAt = d.pinned(stepBytes), d.allocate("the steps", stepBytes)
	d.computed, d.started, d.stopped = d.newEvent(untimed), d.newEvent(timed), d.newEvent(timed)
	for range d.layers {
		d.arrived = append(d.arrived, d.newEvent(untimed))
	}
	for i, array := range d.arrays() {
		d.store([]address{d.W, d.M, d.V}[i], array)
	}
	return d, nil
}

// store queues the copy of a host's array.
func (d *Device[T]) store(dst address, array []T) {
	d.settle()
	d.eachRow(array, 0, d.layout.Size, func(host, staged []T) { copy(staged, host) })
	send(dst, simd.As[byte](d.staged), d.compute)
}

// Refresh implements [kernels.Device].
func (d *Device[T]) Refresh() {
	d.launchQueued(false)
	d.store(d.W, d.parameters.W)
}

// arrays returns the host's weights, and the moments that there are.
func (d *Device[T]) arrays() [][]T {
	all := [][]T{d.parameters.W, d.parameters.M, d.parameters.V}
	for all[len(all)-1] == nil {
		all = all[:len(all)-1]
	}
	return all
}

// eachRow pairs the panels' rows in host, which holds elements [lo, hi) of the layout, with their places in staged.
func (d *Device[T]) eachRow(host []T, lo, hi int, visit func(host, staged []T)) {
	for i, panels := range d.layout.Layers {
		l := &d.layers[i]
		for _, p := range panels {
			for row := max(lo-p.Offset, 0) / p.Stride; row < p.Rows && p.Offset+row*p.Stride < hi; row++ {
				there := (row + p.Rows - 1) % p.Rows // the biases move from first to last
				visit(host[p.Offset+row*p.Stride-lo:][:p.Stride], d.staged[int(l.Offset)+there*int(l.Columns)+p.Column:][:p.Used])
			}
		}
	}
}

func toHost[T any](host, staged []T) { clear(host[copy(host, staged):]) }

// Load implements [kernels.Device].
func (d *Device[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) {
	if n > d.room {
		panic("cuda: a batch is larger than the device's capacity")
	}
	d.launchQueued(false)
	d.fill(d.feedOf(samples), batch, 0, n)
}

// Backpropagate implements [kernels.Device]. It puts the work off, so that it can share a graph with Update.
func (d *Device[T]) Backpropagate(func(int)) { d.queued, d.leaving = true, false }

func (d *Device[T]) launchQueued(learns bool) {
	if !d.queued {
		return
	}
	d.queued, d.Training = false, 1
	d.deliver()
	timing := d.startTiming()
	work := func() {
		if d.pass(); learns {
			d.learn()
		}
	}
	// The first batch of a kind runs directly, so that cuBLAS has set itself up before any capture.
	kind := replay{int(d.Rows), learns}
	if graph, seen := d.tray.replays[kind]; !seen || !d.graphs {
		work()
		d.tray.replays[kind] = 0
	} else {
		if graph == 0 {
			graph = d.capture(work)
			d.tray.replays[kind] = graph
		}
		check("launching a graph", driver.Replay(graph, d.compute))
	}
	if record(d.tray.done, d.compute); timing {
		record(d.stopped, d.compute)
	}
}

func (d *Device[T]) capture(work func()) (replay handle) {
	var graph handle
	check("starting a graph", driver.BeginCapture(d.compute, captureThread))
	work()
	check("ending a graph", driver.EndCapture(d.compute, &graph))
	check("preparing a graph", driver.Instantiate(&replay, graph, 0))
	d.own(func() status { return driver.DestroyReplay(replay) })
	check("dropping a graph", driver.DestroyGraph(graph))
	return replay
}

// Loss implements [kernels.Device].
func (d *Device[T]) Loss() (sum float64, sound int) {
	d.launchQueued(false)
	t := d.takeTally()
	return t.Loss, int(t.Sound)
}

// takeTally clears all but the mark of failure.
func (d *Device[T]) takeTally() (t tally) {
	receive(d.counted, d.Tally, d.compute)
	check("clearing", driver.Fill(d.Tally, 0, uint64(len(d.counted)-len(bytesOf(&t.Failed))), d.compute))
	d.finish(d.compute)
	copy(bytesOf(&t), d.counted)
	return t
}

// Gradient implements [kernels.Device]. Each layer's goes to the host while the next one's is computed.
func (d *Device[T]) Gradient(dst []T, lo, hi int) {
	if d.launchQueued(false); !d.leaving {
		d.sendGradients()
	}
	for l := range d.layers {
		if first, end := d.layout.Range(l); first < hi && end > lo {
			d.await(d.arrived[l])
		}
	}
	d.eachRow(dst, lo, hi, toHost)
}

func (d *Device[T]) sendGradients() {
	if d.leaving = true; d.Splits > 1 {
		d.gradients(0, len(d.layers))
		d.total()
	}
	for i := range d.layers {
		l := &d.layers[i]
		if d.Splits == 1 {
			d.gradients(i, i+1)
		}
		record(d.computed, d.compute)
		follow(d.download, d.computed)
		receive(simd.As[byte](d.staged[l.Offset:][:int(l.Depth)*int(l.Columns)]), d.at(d.argument.Gradient, l), d.download)
		record(d.arrived[i], d.download)
	}
}

// Update implements [kernels.Device].
func (d *Device[T]) Update(s *simd.Step, lo, hi int, parts [][]T) {
	if lo != 0 || hi != d.layout.Size || len(parts) != 1 || parts[0] == nil && !d.queued || parts[0] != nil && d.Clip > 0 {
		panic("cuda: Update takes the whole layout, with one sum or else straight after Backpropagate")
	}
	// The coefficients are data, not arguments, or a graph would repeat those of its first step.
	coefficients := step{s.Scale, s.Decay, s.Rate, s.Shrink, s.Beta1, s.Beta2, s.Epsilon}
	if parts[0] == nil {
		copy(d.tray.host, bytesOf(&coefficients))
		d.launchQueued(true)
		return
	}
	d.launchQueued(false)
	d.store(d.argument.Gradient, parts[0])
	copy(d.step, bytesOf(&coefficients))
	send(d.stepAt, d.step, d.compute)
	d.Step = d.stepAt
	d.update()
}

// settle waits until nothing uses the staging memory.
func (d *Device[T]) settle() {
	d.finish(d.compute)
	d.finish(d.download)
}

// Fetch implements [kernels.Device].
func (d *Device[T]) Fetch() {
	d.settle()
	for i, array := range d.arrays() {
		receive(simd.As[byte](d.staged), []address{d.W, d.M, d.V}[i], d.compute)
		d.finish(d.compute)
		d.eachRow(array, 0, d.layout.Size, toHost)
	}
}

// Score adds up the first n rows of a batch of any size. Take the training [Device.Loss] first.
func (d *Device[T]) Score(samples *kernels.Samples, batch kernels.Batch, n int) kernels.Score {
	for position := 0; position < n; position += d.room {
		d.fill(d.feedOf(samples), batch, position, min(d.room, n-position))
		d.Training = 0
		d.deliver()
		d.pass()
		record(d.tray.done, d.compute)
	}
	t := d.takeTally()
	return kernels.Score{Rows: float64(n), Loss: t.Loss, Correct: t.Correct, SquaredError: t.SquaredError}
}

// Close implements [kernels.Device].
func (d *Device[T]) Close() { d.close() }
