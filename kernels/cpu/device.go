// Package cpu is the device that runs on the CPU's vector units, on one or more threads.
package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Device implements [kernels.Device].
type Device[T simd.Float] struct {
	net        kernels.Net
	layout     *kernels.Layout
	parameters kernels.Parameters[T]
	activation activation[T]
	loss       func(w *worker[T], lo, hi int) float64

	layers   []layer[T]
	input    activations[T]
	index    []int
	capacity int
	rows     int // of the current batch
	shared   bool
	taped    bool
	lowest   int // layer that learns

	lossSum float64
	sound   int
	failed  bool

	partials [][]T // each thread's gradient, if the last pass made them
	workers  []*worker[T]
	pool     *pool
	request  request[T]
	tasks    struct{ load, pass, gradient func(thread, threads int) }
}

// A layer holds one row for each sample of the batch.
type layer[T simd.Float] struct {
	in, out activations[T]
	slope   simd.Matrix[T] // of the activation, where it cannot be told from the output
	delta   simd.Matrix[T] // the loss's derivative by the output, before the activation
	panels  []kernels.Panel
	width   int // padded
	frozen  bool
}

// activations follow a column of ones, which makes a bias one more row of weights.
type activations[T simd.Float] struct{ simd.Matrix[T] }

// A request holds the arguments of the running task, for all threads.
type request[T simd.Float] struct {
	samples  *kernels.Samples
	batch    kernels.Batch
	await    func(n int)
	backward bool
	step     *simd.Step
	dst      []T
	parts    [][]T
	lo, hi   int
}

// New returns a device that works on the parameters in place.
func New[T simd.Float](net kernels.Net, parameters kernels.Parameters[T], o kernels.Options) (*Device[T], error) {
	isa, err := simd.Chosen()
	if err != nil {
		return nil, err
	}
	d := newDevice(net, parameters, o.Capacity)
	d.lowest, d.shared = o.Lowest(net), o.Shared
	for _, l := range o.Frozen {
		d.layers[l].frozen = true
	}
	for range o.Threads {
		d.workers = append(d.workers, newWorker(d, isa))
	}
	d.taped = d.small() && o.Frozen == nil
	d.pool = newPool(o.Threads)
	return d, nil
}

func newDevice[T simd.Float](net kernels.Net, parameters kernels.Parameters[T], capacity int) *Device[T] {
	d := &Device[T]{
		net: net, layout: kernels.NewLayout[T](net), parameters: parameters, capacity: capacity,
		activation: activationOf[T](net.Activation), loss: lossOf[T](net.Loss),
		input: newActivations[T](capacity, net.Widths[0]), index: make([]int, capacity),
	}
	in := d.input
	for l, panels := range d.layout.Layers {
		width := net.Widths[l+1]
		next := layer[T]{in: in, out: newActivations[T](capacity, width), delta: newMatrix[T](capacity, width), panels: panels, width: simd.Padded[T](width)}
		if last := l == net.Layers()-1; last && net.Loss == kernels.BinaryCrossEntropy || !last && d.activation.curved {
			next.slope = newMatrix[T](capacity, width)
		}
		d.layers, in = append(d.layers, next), next.out
	}
	d.tasks.load = func(thread, threads int) { d.workers[thread].load(thread, threads) }
	d.tasks.pass = func(thread, threads int) { d.workers[thread].pass(thread, threads) }
	d.tasks.gradient = func(thread, threads int) { d.workers[thread].gradient(thread, threads) }
	return d
}

// Bytes estimates the memory that a device needs for each sample of its capacity.
func Bytes[T simd.Float](net kernels.Net) int {
	elements := 0
	for _, width := range net.Widths {
		elements += 3 * strideFor[T](width+simd.Line[T]())
	}
	return elements * simd.LineBytes / simd.Line[T]()
}

// strideFor is an odd number of lines, so that a column spreads over all sets of the cache.
func strideFor[T simd.Float](width int) int { return simd.Padded[T](width) | simd.Line[T]() }

func newMatrix[T simd.Float](rows, width int) simd.Matrix[T] {
	stride := strideFor[T](width)
	return simd.Matrix[T]{Data: simd.Alloc[T](rows*stride + simd.Line[T]()), Stride: stride}
}

func newActivations[T simd.Float](rows, width int) activations[T] {
	m := newMatrix[T](rows, simd.Padded[T](width)+simd.Line[T]())
	for i := range rows {
		m.Row(i, simd.Line[T]())[simd.Line[T]()-1] = 1
	}
	return activations[T]{m}
}

// at returns the activations from a sample and a unit on. Unit -1 is the column of ones.
func (a activations[T]) at(sample, unit int) simd.Matrix[T] {
	return a.From(sample, simd.Line[T]()+unit)
}

// minWork is the number of multiplications that repays waking another thread.
const minWork = 1 << 18

func (d *Device[T]) threadsFor(work int) int { return max(1, min(len(d.workers), work/minWork)) }

// Load implements [kernels.Device].
func (d *Device[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) {
	if n > d.capacity {
		panic("cpu: a batch is larger than the device's capacity")
	}
	d.request.samples, d.request.batch, d.rows = samples, batch, n
	d.pool.run(d.tasks.load, d.threadsFor(n*d.layout.Size))
}

// Forward returns the current samples' loss, if they have targets, and the last layer's outputs.
func (d *Device[T]) Forward() (float64, simd.Matrix[T]) {
	return d.pass(false, nil), d.layers[len(d.layers)-1].out.at(0, 0)
}

// Backpropagate implements [kernels.Device].
func (d *Device[T]) Backpropagate(await func(n int)) {
	if d.taped && d.rows > 0 {
		d.lossSum += d.workers[0].smallPass(await)
	} else {
		d.lossSum += d.pass(true, await)
	}
	if d.failed = d.failed || !(math.Abs(d.lossSum) <= math.MaxFloat64); !d.failed {
		d.sound++
	}
}

// Loss implements [kernels.Device].
func (d *Device[T]) Loss() (sum float64, sound int) {
	sum, sound, d.lossSum, d.sound = d.lossSum, d.sound, 0, 0
	return sum, sound
}

func (d *Device[T]) pass(backward bool, await func(n int)) (loss float64) {
	threads := d.threadsFor(d.rows * d.layout.Size)
	if threads > 1 && await != nil { // only the caller's thread may wait for other ranks
		await(math.MaxInt)
		await = nil
	}
	d.partials = d.partials[:0]
	for i := 0; i < threads && backward && d.sharesSamples(threads); i++ {
		if d.workers[i].partial == nil {
			d.workers[i].partial = simd.Alloc[T](d.layout.Size)
		}
		d.partials = append(d.partials, d.workers[i].partial)
	}
	d.request.backward, d.request.await = backward, await
	d.pool.run(d.tasks.pass, threads)
	for _, w := range d.workers[:threads] {
		loss += w.loss
	}
	return loss
}

// sharesSamples reports whether threads should each make the gradient of their own samples.
// In a narrow network, less then passes between them than if they read each other's activations.
func (d *Device[T]) sharesSamples(threads int) bool {
	activations := 0
	for l := range d.layers {
		if activations += d.rows * (d.net.Widths[l] + d.layers[l].width); len(d.layers[l].panels) > 1 {
			return false
		}
	}
	return threads > 1 && d.rows >= threads && activations > threads*d.layout.Size
}

// Gradient implements [kernels.Device].
func (d *Device[T]) Gradient(dst []T, lo, hi int) {
	r := &d.request
	r.step, r.dst, r.lo, r.hi = nil, dst, lo, hi
	d.pool.run(d.tasks.gradient, d.threadsFor(d.rows*(hi-lo)))
}

// Update implements [kernels.Device].
func (d *Device[T]) Update(step *simd.Step, lo, hi int, parts [][]T) {
	const updateWork = 16 // an update takes as long as the gradient of this many samples
	if d.failed {
		return
	}
	if d.taped && len(parts) == 1 && parts[0] == nil && hi-lo == d.layout.Size {
		d.workers[0].smallUpdate(step)
		return
	}
	r := &d.request
	r.step, r.parts, r.lo, r.hi = step, parts, lo, hi
	d.pool.run(d.tasks.gradient, d.threadsFor((d.rows+updateWork)*(hi-lo)))
}

// Fetch implements [kernels.Device].
func (d *Device[T]) Fetch() {}

// Refresh implements [kernels.Device].
func (d *Device[T]) Refresh() {}

// Close implements [kernels.Device].
func (d *Device[T]) Close() { d.pool.close() }
