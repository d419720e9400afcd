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
	samples  *kernels.Samples
	x, y     table
	resident bool
	trays    [trays]tray
	turn     int
	rows     []int
}

// A tray carries one batch: a step, row numbers, and if need be the rows.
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

// Hold copies samples to the GPU now, if they fit, and not with their first batch.
func (d *Device[T]) Hold(samples *kernels.Samples) { d.feedOf(samples) }

func (d *Device[T]) feedOf(samples *kernels.Samples) *feed {
	if f := d.feeds[samples]; f != nil {
		return f
	}
	f := &feed{samples: samples, rows: make([]int, d.room)}
	f.x, f.y = d.tableOf(&samples.X, samples.XScale), d.tableOf(&samples.Y, samples.YScale)
	f.resident = f.x.Bytes != 0 && f.y.Bytes != 0
	bytes := stepBytes + 4*d.room
	if !f.resident {
		bytes += d.room * (rowBytes(&samples.X) + rowBytes(&samples.Y))
	}
	for i := range f.trays {
		f.trays[i] = tray{
			host: d.pinned(bytes), device: d.allocate("the batches", bytes),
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
		memory := d.allocate("the scaling", 8*len(values))
		d.sendNow(memory, simd.As[byte](values))
		return memory
	}
	return table{Bytes: memory, Centre: factors(scaling.Centre), Scale: factors(scaling.Scale), Stride: int64(t.Stride), Element: int32(t.Element)}
}

// fill puts n rows of a batch, from a position on, on the next tray, and points the kernels at it.
func (d *Device[T]) fill(f *feed, batch kernels.Batch, position, n int) {
	f.turn = (f.turn + 1) % trays
	t := &f.trays[f.turn]
	d.await(t.done)
	d.tray, d.Step, d.Rows, d.X, d.Y, t.used = t, t.device, int32(n), f.x, f.y, stepBytes+4*n
	numbers, xAt := simd.As[int32](t.host[stepBytes:]), stepBytes+4*d.room
	x, y := &f.samples.X, &f.samples.Y
	yAt := xAt + d.room*rowBytes(x)
	if !f.resident {
		d.X.Bytes, d.X.Stride, d.Y.Bytes, d.Y.Stride = t.device+address(xAt), int64(x.Columns), t.device+address(yAt), int64(y.Columns)
		t.used = yAt + n*rowBytes(y)
	}
	work := func(lo, hi int) {
		batch.Rows(f.rows[lo:hi], position+lo)
		for i := lo; i < hi; i++ {
			row := f.rows[i]
			if numbers[i] = int32(row); !f.resident {
				numbers[i] = int32(i)
				copy(t.host[xAt+i*rowBytes(x):], x.RowBytes(row, row+1))
				copy(t.host[yAt+i*rowBytes(y):], y.RowBytes(row, row+1))
			}
		}
	}
	const rowsForAThread = 2048
	var others sync.WaitGroup
	threads := max(1, min(d.threads, n/rowsForAThread))
	for i := 1; i < threads; i++ {
		others.Go(func() { work(n*i/threads, n*(i+1)/threads) })
	}
	work(0, n/threads)
	others.Wait()
}

// deliver uploads the current tray while earlier batches are still computed, and has the kernels wait for it.
func (d *Device[T]) deliver() {
	send(d.tray.device, d.tray.host[:d.tray.used], d.upload)
	record(d.tray.arrived, d.upload)
	follow(d.compute, d.tray.arrived)
}
