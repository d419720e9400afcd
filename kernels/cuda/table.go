package cuda

import (
	"math/bits"
	"unsafe"

	"github.com/convoy/convoy/kernels"
)

// A position's bag has room for the biases and for 32 pieces.
const positionEntries = 1 + 32

// A bagPlan is how a table's bags are listed and sorted. source/table.cu has the method.
type bagPlan struct {
	positions   bool // the samples are chess positions, which the GPU decodes
	lazy        bool
	entries     int // the most in a batch, with one in each bag for the biases
	joins       bool
	values      address // of the entries as listed
	byRow       sorter
	sorted      sort // the batch's entries by row, for tableGradient
	byVariant   sorter
	byKing      sorter
	sortsRows   bool // the GPU puts the current batch in the order of its variants
	sumsInInt32 bool // the current batch's bags may be summed from the int16 view
}

// A sorter is the memory of a radix sort, whose passes write the two buffers in turn.
type sorter struct {
	entries, values [2]address
	sort            sort
}

func (s *sorter) allocate(take allocator, entries, valueBytes int) {
	const what = "a batch's bags"
	for i := range s.entries {
		s.entries[i] = take(what, entries*sizeOf[entry]())
		if valueBytes > 0 {
			s.values[i] = take(what, entries*valueBytes)
		}
	}
	s.sort.Counts = take(what, 4*digits*ceil(entries, sortTile))
	s.sort.Totals = take(what, 4*digits)
	s.sort.Starts = take(what, 4*digits)
}

// sortEntries sorts as many as are at count, which is at most n, by keys up to largest.
// It returns a sort whose From and ValuesFrom are the result.
func (p *plan) sortEntries(s *sorter, entries, values, count address, n, largest int) sort {
	p.Sort = s.sort
	p.Sort.From, p.Sort.ValuesFrom = entries, values
	p.Sort.Count = count
	p.Sort.Tiles = int32(ceil(n, sortTile))
	for pass := range ceil(bits.Len(uint(largest)), 8) {
		p.Sort.Shift = int32(8 * pass)
		p.Sort.To, p.Sort.ValuesTo = s.entries[pass%2], s.values[pass%2]
		p.launch("countDigits", int(p.Sort.Tiles), 1)
		p.launch("scanDigits", digits/blockWarps, 1)
		p.launch("moveEntries", int(p.Sort.Tiles), 1)
		p.Sort.From = p.Sort.To
		if values != 0 {
			p.Sort.ValuesFrom = p.Sort.ValuesTo
		}
	}
	return p.Sort
}

func (p *plan) planTable(o *Options) {
	net := p.net.EmbeddingBag
	panel := p.whole.Table()
	first := &p.layers[0]
	p.bag = bagPlan{positions: o.Positions, lazy: o.Lazy, entries: o.Entries + p.room*net.Bags}
	if o.Positions {
		p.bag.entries = p.room * net.Bags * positionEntries
	}
	p.Sparse = sparse{
		Size: int64(p.layout.Table().End()), SharedLimit: o.Tuning(p.net, &p.whole.Shapes[0]).SharedLimit,
		Rows: int32(panel.Rows), Inputs: int32(p.net.Widths[0]), SharedRows: int32(net.Shared),
		Width: int32(panel.Used), Columns: int32(panel.Stride), BagStride: first.Columns / int32(net.Bags),
		BagsInARow: int32(net.Bags), Join: indexOf(kernels.Joins, net.Join), Variants: int32(p.net.Variants),
		Activation: first.Activation,
	}
	if first.Scale > 0 {
		p.Sparse.Unit, p.Sparse.BiasUnits = 1/first.Scale, first.Scale/first.BiasScale
	}
	// Where the bags' sums lie as the layer's outputs do, they need no memory and no kernels of their own.
	p.bag.joins = net.Join != kernels.Plain || (net.Bags > 1 && panel.Used%unit != 0)
	if p.bag.joins {
		p.Sparse.BagStride = p.Sparse.Columns
		first.Activation = identity
		first.Drops = 0
	}
}

func (p *plan) tableLearns() bool { return p.net.EmbeddingBag != nil && p.lowest == 0 }

func (p *plan) allocateTable(take allocator) {
	const what = "a batch's bags"
	t := &p.Sparse
	bags := p.room * p.net.EmbeddingBag.Bags
	valueBytes := 0
	t.Bags = take(what, bags*sizeOf[span]())
	t.Entries = take(what, p.bag.entries*sizeOf[entry]())
	if !p.bag.positions {
		valueBytes = p.size
		p.bag.values = take(what, p.bag.entries*valueBytes)
	} else if p.net.Variants > 1 {
		p.bag.byVariant.allocate(take, p.room, 0)
	}
	t.Errors = p.layers[0].Delta
	if p.bag.joins {
		t.Errors = take(what, bags*int(t.Columns)*p.size)
	}
	if p.viewsTable {
		t.View = take("the weights", 2*int(1+t.Inputs)*int(t.Columns))
	}
	if p.sortsByKing {
		p.bag.byKing.allocate(take, bags, 0)
	}
	if p.tableLearns() {
		p.bag.byRow.allocate(take, p.bag.entries, valueBytes)
		t.Carries = take(what, ceil(p.bag.entries, runLength)*int(t.Columns)*p.size)
	}
}

// mostEntries bounds the current batch's. A graph replays the bound, so it depends only on the rows.
func (p *plan) mostEntries() int {
	if p.bag.positions {
		return int(p.Rows*p.Sparse.BagsInARow) * positionEntries
	}
	return p.bag.entries
}

// lookUp gathers the batch, and takes it through the table. In training, it also starts to sort the entries by row.
func (p *plan) lookUp() {
	t, bags := &p.Sparse, int(p.Rows*p.Sparse.BagsInARow)
	p.Layer = p.layers[0]
	fromView := t.View != 0 && p.bag.sumsInInt32
	if fromView {
		p.aside(func() { p.launchOver("viewTable", int(t.Inputs)*int(t.Columns)/4) })
	}
	p.ByVariant = 0
	if p.bag.sortsRows {
		p.sortByVariant()
	}
	p.gather()
	t.ByKing = p.bag.byKing.entries[1]
	if p.bag.positions {
		p.launchOver("listPieces", bags*warpThreads)
	} else {
		p.launchOver("listBags", bags*warpThreads)
	}
	p.rejoin()
	if p.Training != 0 && p.tableLearns() {
		p.aside(p.sortByRow)
	}
	if fromView {
		p.lookUpView(bags)
	} else {
		p.launchOver("lookUp", bags*int(t.Columns)/4)
	}
	if p.bag.joins {
		p.launchOver("join", int(p.Rows)*int(p.Layer.Out))
	}
}

// fillsGPU reports whether so many threads give every multiprocessor a large block.
func (p *plan) fillsGPU(threads int) bool { return threads >= largeBlockThreads*p.hardware.processors }

func (p *plan) lookUpView(bags int) {
	t := &p.Sparse
	slabs := ceil(int(t.Columns), viewSlab)
	if t.ByKing == 0 {
		p.launch("lookUpView", ceil(bags*viewSlab/8, blockThreads), slabs)
		return
	}
	const kingSquares, bagsOfABlock = 32, 1024
	count := p.Steps + address(unsafe.Offsetof(step{}.Bags))
	t.ByKing = p.sortEntries(&p.bag.byKing, t.ByKing, 0, count, bags, kingSquares).From
	blocks := max(p.hardware.processors/slabs, ceil(bags, bagsOfABlock))
	p.launchBlocksOf(largeBlockThreads, "lookUpView", blocks, slabs)
}

func (p *plan) sortByVariant() {
	s := &p.bag.byVariant
	p.Sort.From = s.entries[1]
	p.launchOver("listVariants", int(p.Rows))
	count := p.Steps + address(unsafe.Offsetof(step{}.Rows))
	sorted := p.sortEntries(s, s.entries[1], 0, count, int(p.Rows), p.net.Variants)
	p.ByVariant, p.Bounds = sorted.From, sorted.Starts
}

func (p *plan) sortByRow() {
	p.clearMarks()
	count := p.Steps + address(unsafe.Offsetof(step{}.Entries))
	p.bag.sorted = p.sortEntries(&p.bag.byRow,
		p.Sparse.Entries, p.Sparse.Values, count, p.mostEntries(), int(p.Sparse.Rows))
}

func (p *plan) clearMarks() {
	check("clearing", driver.Fill(p.at(p.Gradient, p.Size), 0, uint64(p.marks()*p.size), p.stream))
}

func (p *plan) tableGradient() {
	t := &p.Sparse
	p.Layer = p.layers[0]
	p.Sort = p.bag.sorted
	if p.bag.joins {
		p.launchOver("spread", int(p.Rows)*int(p.Layer.Out))
	}
	const mostSlabs = 1024
	tasks := ceil(p.mostEntries(), runLength) * min(int(t.Columns), tableSlab) / 4
	slabs := min(ceil(int(t.Columns), tableSlab), mostSlabs)
	threads := blockThreads
	if p.fillsGPU(tasks * slabs) {
		threads = largeBlockThreads
	}
	p.launchBlocksOf(threads, "sumRuns", ceil(tasks, threads), slabs)
	p.launch("addCarries", p.blocksFor(tasks), slabs)
	if t.SharedRows > 0 {
		p.launchOver("sumShared", int(t.SharedRows)*int(t.Columns)/4)
	}
}

func (p *plan) updateTable() {
	p.Layer = p.layers[0]
	if p.bag.lazy {
		p.launchOver("updateLazily", int(p.Sparse.Rows))
	} else {
		p.launchOver("updateTable", int(p.Sparse.Size)/4)
	}
}
