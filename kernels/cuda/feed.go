package cuda

import (
	"sync"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// trays is how many batches the host can be ahead of the GPU.
const trays = 4

var stepBytes = len(bytesOf(&step{}))

// A feed brings the batches of some samples to the GPU. Where the samples fit there, a batch is only row numbers.
type feed struct {
	samples          *kernels.Samples
	x, y             table
	inputs           simd.Table // if they are dense
	resident, valued bool
	rowsAt           int // on a tray
	trays            [trays]tray
	turn             int
}

// A tray carries one batch: a step, row numbers, any bags, and if need be the rows.
type tray struct {
	host          []byte
	device        address
	used          int
	arrived, done handle
	replays       map[replay]handle
}

// A replay is a kind of graph. A tray's addresses are part of one, so each tray has its own.
type replay struct {
	rows   int
	learns bool
}

func rowBytes(t *simd.Table) int { return t.Columns * t.Element.Size() }

// trayBytes returns the room for a step, row numbers and the selection.
func trayBytes[T simd.Float](p *plan, valued bool) int {
	to := packer{bytes: simd.Padded[byte](stepBytes + 4*p.room)}
	if p.net.Table != nil || p.net.Variants > 1 {
		packSelection(p, &to, &kernels.Selection[T]{}, valued)
	}
	return to.bytes
}

func (d *Device[T]) feedOf(samples *kernels.Samples) *feed {
	if f := d.feeds[samples]; f != nil {
		return f
	}
	f := &feed{samples: samples, valued: samples.Sparse != nil && samples.Sparse.Valued}
	if samples.Sparse == nil {
		f.inputs, f.x = samples.X, d.tableOf(&samples.X, samples.XScale)
	}
	f.y = d.tableOf(&samples.Y, samples.YScale)
	f.resident = (f.x.Bytes != 0 || samples.Sparse != nil) && f.y.Bytes != 0
	f.rowsAt = trayBytes[T](d.plan, f.valued)
	bytes := f.rowsAt
	if !f.resident {
		bytes += d.room * (rowBytes(&f.inputs) + rowBytes(&samples.Y))
	}
	for i := range f.trays {
		f.trays[i] = tray{
			host: d.pinned(bytes), device: d.context.allocate("the batches", bytes),
			arrived: d.newEvent(untimed), done: d.newEvent(untimed), replays: map[replay]handle{},
		}
	}
	d.finish(d.compute) // which clears the trays, before another stream fills them
	d.feeds[samples] = f
	return f
}

// tableOf copies a table to the GPU, once, unless it would take over half of the free memory.
func (d *Device[T]) tableOf(t *simd.Table, scaling *simd.Scaling) table {
	content := t.RowBytes(0, t.Rows)
	memory, known := d.tables[&content[0]]
	if !known && len(content) <= d.freeBytes()/2 {
		if memory = d.tryAllocate(len(content)); memory != 0 {
			d.sendNow(memory, content)
		}
	}
	d.tables[&content[0]] = memory
	factors := func(values []float64) address {
		memory := d.context.allocate("the scaling", 8*len(values))
		d.sendNow(memory, simd.As[byte](values))
		return memory
	}
	return table{Bytes: memory, Centre: factors(scaling.Centre), Scale: factors(scaling.Scale), Stride: int64(t.Stride), Element: int32(t.Element)}
}

// fill puts up to n rows of a batch on the next tray, and points the kernels at it. It returns how many.
func (d *Device[T]) fill(f *feed, batch kernels.Batch, n int, training bool) int {
	f.turn = (f.turn + 1) % trays
	t, s := &f.trays[f.turn], d.selection
	if s.Orders() {
		n = s.Choose(f.samples, batch, n)
	}
	d.await(t.done)
	d.tray, d.Step, d.Rows, d.X, d.Y, t.used = t, t.device, int32(n), f.x, f.y, stepBytes+4*n
	numbers, x, y := simd.As[int32](t.host[stepBytes:]), &f.inputs, &f.samples.Y
	xAt, yAt := f.rowsAt, f.rowsAt+d.room*rowBytes(x)
	d.inParallel(n, func(lo, hi int) {
		if !s.Orders() {
			batch.Rows(s.Rows[lo:hi], lo)
		} else if d.net.Table != nil {
			s.Expand(f.samples.Sparse, lo, hi, nil)
		}
		for i := lo; i < hi; i++ {
			row := s.Rows[i]
			if numbers[i] = int32(row); !f.resident {
				numbers[i] = int32(i)
				copy(t.host[xAt+i*rowBytes(x):], x.RowBytes(row, row+1))
				copy(t.host[yAt+i*rowBytes(y):], y.RowBytes(row, row+1))
			}
		}
	})
	if training && d.tableLearns() {
		s.Invert(0, 1, func(int) {})
	}
	if s.Orders() {
		packSelection(d.plan, &packer{t, simd.Padded[byte](stepBytes + 4*d.room)}, s, f.valued)
	}
	if !f.resident {
		d.X.Bytes, d.X.Stride, d.Y.Bytes, d.Y.Stride = t.device+address(xAt), int64(x.Columns), t.device+address(yAt), int64(y.Columns)
		t.used = yAt + n*rowBytes(y)
	}
	return n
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

// deliver uploads the current tray while earlier batches are still computed, and has the kernels wait for it.
func (d *Device[T]) deliver() {
	send(d.tray.device, d.tray.host[:d.tray.used], d.upload)
	record(d.tray.arrived, d.upload)
	follow(d.compute, d.tray.arrived)
}
