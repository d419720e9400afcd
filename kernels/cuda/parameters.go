package cuda

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// eachRow pairs the panels' rows in host, which holds elements [lo, hi) of the layout, with their places in the
// GPU's layout.
func eachRow[T any](
	layout *kernels.Layout, layers []layer, host, staged []T, lo, hi int, visit func(host, staged []T),
) {
	for i, panels := range layout.Layers {
		if layout.Shapes[i].Table {
			end := min(hi, panels[0].End())
			visit(host[:max(end-lo, 0)], staged[min(lo, end):end])
			continue
		}
		l := &layers[i]
		for _, p := range panels {
			for row := max(lo-p.Offset, 0) / p.Stride; row < p.Rows && p.Offset+row*p.Stride < hi; row++ {
				there := int(l.Offset) + (p.Variant*int(1+l.Depth)+row)*int(l.Columns) + p.Column
				visit(host[p.Offset+row*p.Stride-lo:][:p.Stride], staged[there:][:p.Used])
			}
		}
	}
}

func toGPU[T any](host, staged []T)  { copy(staged, host) }
func toHost[T any](host, staged []T) { clear(host[copy(host, staged):]) }

// store queues the copy of a host's array, which starts at element lo of the layout: 0, or the end of the table.
func (d *Device[T]) store(dst address, array []T, lo int) {
	d.Wait()
	d.downloaded = false
	eachRow(d.layout, d.learning, array, d.staged, lo, d.layout.Size, toGPU)
	if lo < int(d.Size) {
		send(d.at(dst, int64(lo)), simd.As[byte](d.staged[lo:d.Size]), d.compute)
	}
}

func (d *Device[T]) sendParameters() {
	d.Refresh()
	for i, moment := range arraysOf(&d.parameters)[1:] {
		d.store([]address{d.M, d.V}[i], moment, 0)
	}
	if d.adapts {
		base := make([]T, d.wholeSize)
		eachRow(d.whole, d.layers, d.parameters.Base, base, 0, d.whole.Size, toGPU)
		d.sendNow(d.Base, simd.As[byte](base))
	}
}

// Refresh implements [kernels.Device].
func (d *Device[T]) Refresh() {
	d.store(d.W, d.parameters.W, 0)
	if d.storesBF16 {
		d.view()
	}
}

// Fetch implements [kernels.Device].
func (d *Device[T]) Fetch() { d.fetch(arraysOf(&d.parameters)) }

// FetchWeights is Fetch without the moments.
func (d *Device[T]) FetchWeights() { d.fetch([][]T{d.parameters.W}) }

func (d *Device[T]) fetch(arrays [][]T) {
	d.flush()
	d.downloaded = false
	for i, array := range arrays {
		receive(simd.As[byte](d.staged[:d.Size]), []address{d.W, d.M, d.V}[i], d.compute)
		d.finish(d.compute)
		eachRow(d.layout, d.learning, array, d.staged, 0, d.layout.Size, toHost)
	}
}
