// Package cpu is the device that runs on the CPU's vector units, on one or more threads.
package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Device implements [kernels.Device].
type Device[T simd.Float] struct {
	net           kernels.Net
	options       kernels.Options
	whole, layout *kernels.Layout // of the net, and of the parameters
	spans         kernels.Spans
	parameters    kernels.Parameters[T]
	loss          func(w *worker[T], lo, hi int) float64

	layers               []*layer[T]
	learning             []*layer[T] // by shape of the layout
	view                 []T
	table                *table[T]
	selection            *kernels.Selection[T]
	rows                 int // of the current batch
	work                 int // multiplications in its forward pass
	replayed, copying    bool
	tileRows, leastTiled int
	lowest               int // layer that learns

	stepKey    uint32
	rowKeys    []uint32  // of the samples, with dropout
	rowWeights []float32 // of the samples, if they have any

	lossSum float64
	sound   int
	failed  bool

	partials [][]T           // each thread's gradient, if the last pass made them
	losses   []float64       // a cache line for each thread
	batches  *memory.Account // of what threads read from each other
	threads  int
	workers  []*worker[T]
	pool     *pool
	request  request[T]
	tasks    struct{ load, invert, pass, gradient, errors, table func(thread, threads int) }
}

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
	rows     []simd.Rows[T]
}

// New returns a device that works on the parameters in place.
func New[T simd.Float](net kernels.Net, parameters kernels.Parameters[T], o kernels.Options) (*Device[T], error) {
	if _, err := simd.Chosen(); err != nil {
		return nil, err
	}
	d := newDevice(net, parameters, o)
	d.tasks.load = func(thread, threads int) { d.worker(thread).load(thread, threads) }
	d.tasks.pass = func(thread, threads int) { d.worker(thread).pass(thread, threads) }
	d.tasks.gradient = func(thread, threads int) { d.worker(thread).gradient(thread, threads) }
	d.tasks.table = func(thread, threads int) { d.worker(thread).updateTable(thread, threads) }
	d.tasks.errors = func(thread, threads int) { d.worker(thread).sumErrors(thread, threads) }
	d.pool = newPool(len(d.workers), o.TensorParallel)
	barrier := d.pool.barrier
	d.tasks.invert = func(thread, threads int) { d.selection.Invert(thread, threads, barrier) }
	return d, nil
}

// Bytes returns the memory that a device with these options takes.
// A member of a tensor-parallel group counts its part of [SharedBytes].
func Bytes[T simd.Float](net kernels.Net, o kernels.Options) int {
	d := trial[T](net, o)
	if o.TensorParallel != nil {
		return d.options.Memory.Used + d.batches.Used/o.TensorParallel.Size
	}
	return d.options.Memory.Used
}

// SharedBytes returns the memory that the members of a tensor-parallel group share.
func SharedBytes[T simd.Float](net kernels.Net, o kernels.Options) int {
	return trial[T](net, o).batches.Used
}

func trial[T simd.Float](net kernels.Net, o kernels.Options) *Device[T] {
	o.Memory = &memory.Account{Trial: true}
	return newDevice(net, kernels.Parameters[T]{}, o)
}

func newDevice[T simd.Float](net kernels.Net, parameters kernels.Parameters[T], o kernels.Options) *Device[T] {
	d := &Device[T]{
		net: net, options: o, whole: kernels.NewLayout[T](net), layout: kernels.LayoutFor[T](net, &o),
		parameters: parameters,
		loss:       lossOf[T](net.Loss), selection: kernels.NewSelection[T](net, &o, o.Memory), lowest: o.Lowest(net),
	}
	cost := CostOf(net, simd.ElementOf[T](), o.Capacity)
	d.batches, d.threads = o.Memory, o.Threads
	if o.TensorParallel != nil {
		d.batches = &memory.Account{Arena: o.TensorParallel.Memory, Trial: o.Memory != nil && o.Memory.Trial}
		d.threads = o.TensorParallel.Size
	} else if net.EmbeddingBag == nil {
		d.threads, _ = cost.Threads(o.Threads)
	}
	d.spans = o.Spans(net, d.layout)
	d.replayed = d.small()
	d.newLayers()
	d.newBF16Layers()
	if net.EmbeddingBag != nil {
		d.table = d.newTable()
	}
	if net.Viewed() || o.LoRARank > 0 {
		d.newView()
	}
	d.planTiles(cost)
	d.rowWeights = memory.Take[float32](d.batches, o.Capacity)
	if o.Dropout > 0 {
		d.rowKeys = memory.Take[uint32](d.batches, o.Capacity)
	}
	d.losses = memory.Take[float64](d.batches, d.threads*simd.Line[float64]())
	for i := 0; i < d.threads && d.suitsTiles(o.Capacity, min(d.threads, 2)); i++ {
		d.partials = append(d.partials, memory.Take[T](d.batches, d.dense(0, d.layout.Size)))
	}
	d.copying = d.copiesInputs()
	for range min(o.Threads, d.threads) {
		d.workers = append(d.workers, newWorker(d))
	}
	return d
}

func (d *Device[T]) threadsFor(work int) int {
	if d.options.TensorParallel != nil || d.threads == 1 {
		return d.threads
	}
	return max(1, min(d.threads, threadsForWork(work)))
}

// worker returns a thread's. A member of a tensor-parallel group has only its own.
func (d *Device[T]) worker(thread int) *worker[T] { return d.workers[min(thread, len(d.workers)-1)] }

// Load implements [kernels.Device].
func (d *Device[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	s := d.selection
	d.request.samples = samples
	d.request.batch = batch
	d.rows = min(n, d.options.Capacity)
	if s.Orders() {
		d.rows, d.request.batch = s.Choose(samples, batch, n), nil
	}
	d.partials = d.partials[:0]
	if d.replayed && d.rows > 0 {
		d.workers[0].smallLoad()
		return d.rows
	}
	const sampleWork = 256 // picking and scoring a sample take as long as this many multiplications
	d.work = (d.rows+updateWork/4)*d.whole.Size + d.rows*sampleWork
	if d.request.batch == nil {
		const entryWork = 8 // a table's row takes as long as this many of a dense layer
		table := d.whole.Table()
		d.work = d.rows*(d.whole.Size-table.End())/max(d.net.Variants, 1) + entryWork*len(s.Bags.Index)*table.Stride
	}
	threads := d.threadsFor(d.work)
	if d.copying { // an update may take more threads than the pass
		threads = d.threads
	}
	if !d.replayed && d.suitsTiles(d.rows, threads) {
		d.partials = d.partials[:threads]
	}
	d.pool.run(d.tasks.load, threads)
	if d.table == nil || !d.table.inverted {
		return d.rows
	}
	if d.options.TensorParallel != nil { // each member has a selection of its own
		s.Invert(0, 1, func(int) {})
	} else {
		const leastEntries = 1 << 15 // that repay reading another thread's counts
		d.pool.run(d.tasks.invert, min(len(s.Bags.Index)/leastEntries+1, len(d.workers), kernels.MostInverters))
	}
	return d.rows
}

// Forward returns the current samples' loss, if they have targets, and the last layer's outputs.
// Row i of those is for the sample that [Device.Position] gives.
func (d *Device[T]) Forward() (float64, simd.Matrix[T]) {
	return d.pass(false, nil), d.layers[len(d.layers)-1].out.at(0, 0)
}

// Outputs returns what a layer passed on in [Device.Forward].
func (d *Device[T]) Outputs(layer int) simd.Matrix[T] { return d.layers[layer].out.at(0, 0) }

// Position returns the place in its batch of the device's ith sample, and its row.
func (d *Device[T]) Position(i int) (position, row int) { return d.selection.Position(i) }

// Backpropagate implements [kernels.Device].
func (d *Device[T]) Backpropagate(await func(n int)) {
	if d.replayed && d.rows > 0 {
		d.lossSum += d.workers[0].smallPass(await)
	} else {
		d.lossSum += d.pass(true, await)
	}
	d.failed = d.failed || !simd.Finite(d.lossSum)
	if !d.failed {
		d.sound++
	}
}

// Loss implements [kernels.Device].
func (d *Device[T]) Loss() (sum float64, sound int) {
	sum = d.lossSum
	sound = d.sound
	d.lossSum = 0
	d.sound = 0
	return sum, sound
}

func (d *Device[T]) pass(backward bool, await func(n int)) (loss float64) {
	threads := d.threadsFor(d.work)
	// Only the caller's thread may wait for other ranks, and only for plain panels one by one.
	if await != nil && (threads > 1 || d.view != nil || d.table != nil) {
		await(math.MaxInt)
		await = nil
	}
	if d.table != nil {
		d.table.isSummed = false
	}
	d.request.backward, d.request.await = backward, await
	d.pool.run(d.tasks.pass, threads)
	for thread := range threads {
		loss += d.losses[thread*simd.Line[float64]()]
	}
	return loss
}

// Gradient implements [kernels.Device].
func (d *Device[T]) Gradient(dst []T, lo, hi int) {
	if d.replayed && d.rows > 0 {
		simd.Copy(simd.As[byte](dst), simd.As[byte](d.workers[0].smallGradient()[lo:hi]))
		return
	}
	if p := d.layout.Table(); lo < p.End() {
		rows := d.TableGradient()
		rows = rows.Within(lo/p.Stride, min(hi, p.End())/p.Stride)
		rows.Scatter(dst)
	}
	r := &d.request
	r.step = nil
	r.dst = dst
	r.lo = lo
	r.hi = hi
	d.pool.run(d.tasks.gradient, d.threadsFor(d.rows*d.dense(lo, hi)))
}

// updateWork is the number of samples whose gradient takes as long as an update.
const updateWork = 16

// Update implements [kernels.Device].
func (d *Device[T]) Update(step *simd.Step, lo, hi int, parts [][]T) {
	if d.failed {
		return
	}
	if d.replayed && d.rows > 0 && lo < hi {
		d.workers[0].smallUpdate(step, lo, hi, parts)
		return
	}
	if d.table != nil && lo < d.layout.Table().End() {
		d.updateTableFrom(step, lo, hi, parts)
	}
	r := &d.request
	r.step = step
	r.parts = parts
	r.lo = lo
	r.hi = hi
	d.pool.run(d.tasks.gradient, d.threadsFor((d.rows+updateWork)*d.dense(lo, hi)))
}

// dense returns how much of a range lies past the table.
func (d *Device[T]) dense(lo, hi int) int { return hi - max(lo, d.layout.Table().End()) }

// Fetch implements [kernels.Device].
func (d *Device[T]) Fetch() {}

// Refresh implements [kernels.Device].
func (d *Device[T]) Refresh() {}

// Close implements [kernels.Device].
func (d *Device[T]) Close() { d.pool.close() }
