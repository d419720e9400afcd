package cuda

import (
	"sync"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// stagingBuffers is how many launches the host can be ahead of the GPU.
const stagingBuffers = 4

// A feed brings the batches of some samples to the GPU, as little of them as it can. If the samples are resident there
// and the GPU can shuffle them, a batch is just its step. Otherwise the host chooses the rows, and sends their numbers,
// or the rows themselves.
type feed struct {
	samples  *kernels.Samples
	x, y     table
	inputs   *simd.Table // dense rows or positions; empty for lists
	resident step        // has the addresses of the samples, if they are on the GPU
	lists    *residentLists

	isResident, shuffles bool
	steps                int // in a staging buffer
	batchBytes           int // that each of them may have beside it
	stagingBuffers       [stagingBuffers]stagingBuffer
	turn                 int
}

// A stagingBuffer is pinned memory, and its twin on the GPU.
// It carries the steps of a launch, and after those their batches.
type stagingBuffer struct {
	feed          *feed
	host          []byte
	device        address
	steps         []step
	used          int
	launched      bool
	arrived, done handle
	replays       map[replay]handle
}

// pack gives n values the next place in the staging buffer.
func (t *stagingBuffer) pack[E any](n int) ([]E, address) {
	start := simd.Padded[byte](t.used)
	t.used = start + n*sizeOf[E]()
	return simd.As[E](t.host[start:t.used]), t.device + address(start)
}

func (t *stagingBuffer) packCopy[E any](values []E) address {
	packed, at := t.pack[E](len(values))
	copy(packed, values)
	return at
}

func rowBytes(t *simd.Table) int { return t.Columns * t.Element.Size() }

// chosenBytes returns a staging buffer's room for a batch that the host chooses, apart from any rows that are not
// resident.
func (p *plan) chosenBytes() int {
	const arrays = 10 // each starts a cache line
	bytes := arrays*simd.LineBytes + 4*(kernels.MaxVariants+1) + 4*p.room
	if p.listsBags() {
		bytes += 4*(p.room*p.net.EmbeddingBag.Bags+1) + 8*p.room
	}
	return bytes
}

func (p *plan) listsBags() bool { return p.net.EmbeddingBag != nil && !p.bag.positions }

// passOf returns the pass that a batch is a part of, if there is one, and the batch's own shuffle.
func passOf(batch kernels.Batch) (kernels.Pass, kernels.Shuffle) {
	switch b := batch.(type) {
	case kernels.Pass:
		return b, b.Shuffle()
	case *kernels.Rest:
		pass, order := passOf(b.Batch)
		order.Start += int32(b.First)
		return pass, order
	}
	return nil, kernels.Shuffle{}
}

type feedKey struct {
	samples *kernels.Samples
	isPass  bool
}

// feedOf makes a feed when it is first needed. The pass may be nil.
func (d *Device[T]) feedOf(samples *kernels.Samples, pass kernels.Pass) *feed {
	key := feedKey{samples, pass != nil}
	if f := d.feeds[key]; f != nil {
		return f
	}
	f := &feed{samples: samples, inputs: &samples.X}
	if d.listsBags() {
		f.inputs = new(simd.Table)
	}
	f.isResident = !samples.Transient && d.keepSamples(f)
	d.describeTables(f)
	// The host knows the lengths of lists, and which variant a row has, except for positions.
	if pass != nil && f.isResident && (d.bag.positions || !d.selection.Orders()) {
		f.shuffles = int(pass.Shuffle().Rows) == samples.X.Rows
		if !f.shuffles {
			f.resident.Numbers = d.keepSet(pass)
			f.shuffles = f.resident.Numbers != 0
		}
	}
	d.makeStaging(f)
	d.feeds[key] = f
	return f
}

// keepSamples copies the feed's samples to the GPU, and reports whether there was room for all their parts.
func (d *Device[T]) keepSamples(f *feed) (kept bool) {
	samples := f.samples
	if d.listsBags() {
		f.lists = d.keepLists(samples)
		kept = f.lists != nil
	} else {
		f.resident.X = d.keepTable(&samples.X)
		kept = f.resident.X != 0
	}
	if samples.Y.Columns > 0 {
		f.resident.Y = d.keepTable(&samples.Y)
		kept = kept && f.resident.Y != 0
	}
	if samples.Weights != nil {
		f.resident.Weights = d.keepOnce(simd.As[byte](samples.Weights))
		kept = kept && f.resident.Weights != 0
	}
	return kept
}

func (d *Device[T]) describeTables(f *feed) {
	samples := f.samples
	if d.net.EmbeddingBag == nil {
		f.x = d.describeTable(&samples.X, samples.XScale, d.X.Padded)
	}
	f.y = d.describeTable(&samples.Y, samples.YScale, d.Y.Padded)
	if !f.isResident {
		f.x.Stride = int64(samples.X.Columns)
		f.y.Stride = int64(samples.Y.Columns)
	}
}

func (d *Device[T]) makeStaging(f *feed) {
	const mostBytes = 4 << 20 // for a staging buffer's further batches
	f.steps = d.steps
	if !f.shuffles {
		f.batchBytes = d.chosenBytes()
		if !f.isResident {
			f.batchBytes += d.room*(rowBytes(f.inputs)+rowBytes(&f.samples.Y)+4) + d.bag.entries*(4+d.size)
		}
		f.steps = max(1, min(f.steps, min(mostBytes, d.freeBytes()/64)/f.batchBytes))
	}
	bytes := simd.Padded[byte](f.steps * (sizeOf[step]() + f.batchBytes))
	host, device := d.pin[byte](stagingBuffers*bytes), d.context.allocate("the batches", stagingBuffers*bytes)
	for i := range f.stagingBuffers {
		f.stagingBuffers[i] = stagingBuffer{
			feed: f, host: host[i*bytes:][:bytes], device: device + address(i*bytes),
			arrived: d.newEvent(untimed), done: d.newEvent(untimed), replays: map[replay]handle{},
		}
	}
	d.finish(d.compute) // which clears the staging buffers, before another stream fills them
}

func (t *stagingBuffer) isOpenFor(f *feed) bool {
	return t != nil && t.feed == f && !t.launched && len(t.steps) < f.steps
}

// nextStaging makes an empty staging buffer the current one.
func (d *Device[T]) nextStaging(f *feed) {
	f.turn = (f.turn + 1) % stagingBuffers
	t := &f.stagingBuffers[f.turn]
	d.await(t.done)
	t.used, t.launched = 0, false
	steps, _ := t.pack[step](f.steps)
	t.steps = steps[:0]
	d.staging = t
}

// fill adds a step of up to n rows of a batch to the current staging buffer, and returns how many.
func (d *Device[T]) fill(batch kernels.Batch, order kernels.Shuffle, n int) int {
	t := d.staging
	s := t.feed.resident
	if t.feed.shuffles {
		s.Order = order
	} else {
		n = d.chooseRows(&s, batch, n)
	}
	s.Rows = int32(n)
	s.Key = int32(d.stepKey)
	if d.bag.positions {
		s.Bags = s.Rows * d.Sparse.BagsInARow
		s.Entries = s.Bags * positionEntries
	}
	t.steps = append(t.steps, s)
	return n
}

// chooseRows has the host look up a batch's rows, and pack what the GPU lacks of them.
func (d *Device[T]) chooseRows(s *step, batch kernels.Batch, n int) int {
	t := d.staging
	f := d.staging.feed
	chosen := d.selection
	if chosen.Orders() {
		n = chosen.Choose(f.samples, batch, n)
		d.Bounds = t.packCopy(chosen.Bounds) // first, so that it is in the same place for every replay
	} else {
		d.inParallel(n, func(lo, hi int) { batch.Rows(chosen.Rows[lo:hi], lo) })
	}
	rows := chosen.Rows[:n]
	numbers, numbersAt := t.pack[int32](n)
	simd.Convert(numbers, rows)
	if f.isResident {
		s.Numbers = numbersAt
	} else {
		s.Origins = numbersAt
		s.Weights = d.packWeights(f.samples.Weights, rows)
		s.X = d.packRows(f.inputs, rows)
		s.Y = d.packRows(&f.samples.Y, rows)
	}
	if d.listsBags() {
		d.packBags(s, rows)
	}
	return n
}

func (d *Device[T]) packRows(table *simd.Table, rows []int) address {
	each := rowBytes(table)
	packed, at := d.staging.pack[byte](len(rows) * each)
	d.inParallel(len(rows), func(lo, hi int) {
		for i := lo; i < hi && each > 0; i++ {
			copy(packed[i*each:], table.RowBytes(rows[i], rows[i]+1))
		}
	})
	return at
}

func (d *Device[T]) packWeights(weights []float32, rows []int) address {
	if weights == nil {
		return 0
	}
	packed, at := d.staging.pack[float32](len(rows))
	for i, row := range rows {
		packed[i] = weights[row]
	}
	return at
}

func (d *Device[T]) packBags(s *step, rows []int) {
	t := d.staging
	f := d.staging.feed
	bags := &d.selection.Bags
	s.Starts = t.packCopy(bags.Starts)
	s.Entries = int32(len(bags.Index) + bags.Len())
	var sources []int64
	sources, s.Sources = t.pack[int64](len(rows))
	if f.isResident {
		s.Index, s.Values = f.lists.index, f.lists.values
		for i, row := range rows {
			sources[i] = f.lists.starts[row]
		}
		return
	}
	for i := range rows {
		sources[i] = int64(bags.Starts[i*d.net.EmbeddingBag.Bags])
	}
	d.inParallel(len(rows), func(lo, hi int) { d.selection.Expand(f.samples.Sparse, lo, hi, nil) })
	s.Index, s.Values = t.packCopy(bags.Index), t.packCopy(bags.Values)
}

func (d *Device[T]) inParallel(rows int, work func(lo, hi int)) {
	const rowsForAThread = 2048
	var others sync.WaitGroup
	threads := max(1, min(d.threads, rows/rowsForAThread))
	for i := 1; i < threads; i++ {
		others.Go(func() { work(rows*i/threads, rows*(i+1)/threads) })
	}
	work(0, rows/threads)
	others.Wait()
}

// deliver uploads the current staging buffer while earlier ones are still computed, and points the kernels at steps
// [first, end).
func (d *Device[T]) deliver(first, end int) {
	t, f := d.staging, d.staging.feed
	used := t.used
	if f.shuffles {
		used = end * sizeOf[step]()
	}
	send(t.device, t.host[:used], d.upload)
	record(t.arrived, d.upload)
	follow(d.compute, t.arrived)
	t.launched = true

	d.X, d.Y = f.x, f.y
	d.Steps = t.device + address(first*sizeOf[step]())
	d.StepCount = int32(end - first)
	d.Rows = 0
	for _, s := range t.steps[first:end] {
		d.Rows = max(d.Rows, s.Rows)
	}
	if sparse := f.samples.Sparse; sparse != nil {
		const mostInt16s = 1 << 16 // whose sum fits in an int32
		d.bag.sortsRows = f.shuffles && d.net.Variants > 1
		d.bag.sumsInInt32 = !sparse.Valued && sparse.Longest < mostInt16s
		d.Sparse.Values = 0
		if sparse.Valued {
			d.Sparse.Values = d.bag.values
		}
	}
}
