package cuda

import (
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
)

// These methods take gradients through the host. Of a table, only the touched rows travel.

// download brings the gradient into the staged array, with the table's touched rows end to end at its start.
func (d *Device[T]) download() {
	if d.downloaded {
		return
	}
	d.flush()
	receive(simd.As[byte](d.staged[d.Sparse.Size:]), d.at(d.argument.Gradient, d.Sparse.Size), d.compute)
	d.finish(d.compute)
	d.downloaded = true
	if !d.tableLearns() {
		return
	}
	d.touched = d.touched[:0]
	for row, mark := range d.staged[d.Size:] {
		if mark != 0 {
			d.touched = append(d.touched, int32(row))
		}
	}
	d.moveRows("packRows")
	d.finish(d.compute)
}

// moveRows has a kernel copy the touched rows between the gradient and the staged array, which it reaches directly.
func (d *Device[T]) moveRows(kernel string) {
	d.Sparse.List = address(uintptr(unsafe.Pointer(unsafe.SliceData(d.touched))))
	d.Sparse.Packed = address(uintptr(unsafe.Pointer(unsafe.SliceData(d.staged))))
	d.Sparse.Listed = int32(len(d.touched))
	d.launchOver(kernel, len(d.touched)*int(d.Sparse.Columns)/4)
}

// Gradient implements [kernels.Device].
func (d *Device[T]) Gradient(dst []T, lo, hi int) {
	d.download()
	if table := d.layout.Table(); lo < table.End() {
		end := min(hi, table.End())
		rows := d.TableGradient()
		rows = rows.Within(lo/table.Stride, end/table.Stride)
		rows.Scatter(dst)
		dst, lo = dst[end-lo:], end
	}
	eachRow(d.layout, d.learning, dst, d.staged, lo, hi, toHost)
}

// TableGradient implements [kernels.Device].
func (d *Device[T]) TableGradient() simd.Rows[T] {
	rows := simd.Rows[T]{Hi: int(d.Sparse.Rows), Width: int(d.Sparse.Columns)}
	if d.tableLearns() {
		d.download()
		rows.Index, rows.Values = d.touched, d.staged[:len(d.touched)*rows.Width]
	}
	return rows
}

// SetGradient replaces the device's own gradient with one of the whole layout.
func (d *Device[T]) SetGradient(gradient []T) {
	table := d.layout.Table()
	if d.tableLearns() {
		d.setRows([]simd.Rows[T]{{Index: simd.Counting(table.Rows), Values: gradient[:table.End()]}})
	}
	d.store(d.argument.Gradient, gradient[table.End():], table.End())
}

func (d *Device[T]) setRows(gradients []simd.Rows[T]) {
	d.Wait()
	d.downloaded = false
	d.touched = d.touched[:0]
	values := d.staged[:0]
	for _, g := range gradients {
		d.touched = append(d.touched, g.Index...)
		values = append(values, g.Values...)
	}
	d.clearMarks()
	d.moveRows("unpackRows")
}

func (p *plan) coefficientsOf(s *simd.Step) coefficients {
	if s.Rule != simd.Rule(p.Rule) {
		panic("cuda: the step's rule is not the device's")
	}
	return coefficients{s.Scale, s.Decay, s.Rate, s.Shrink, s.Beta1, s.Beta2, s.Epsilon, float64(s.Number)}
}

// sendStep gives the kernels that follow their coefficients. Those of the last call must have arrived.
func (d *Device[T]) sendStep(s *simd.Step) {
	d.step[0].Coefficients = d.coefficientsOf(s)
	send(d.stepAt, simd.As[byte](d.step), d.compute)
	d.Steps = d.stepAt
}

// Update implements [kernels.Device].
func (d *Device[T]) Update(s *simd.Step, lo, hi int, parts [][]T) {
	isOwn, pastTable := parts[0] == nil, lo > 0 && lo == d.layout.Table().End()
	switch {
	case hi != d.layout.Size || len(parts) != 1:
		panic("cuda: Update takes one part, to the end of the layout")
	case isOwn && lo == 0 && d.queued:
		d.learn(s)
		return
	case !isOwn && lo == 0:
		d.SetGradient(parts[0])
	case !isOwn && pastTable:
		d.store(d.argument.Gradient, parts[0], lo)
	default:
		panic("cuda: Update takes a sum of the whole layout or of all past a table, or else follows Backpropagate")
	}
	d.sendStep(s)
	d.apply(false, !pastTable || d.Clip > 0)
}

// UpdateTable implements [kernels.Device], for ranges that cover the table.
// With Clip, it takes effect with the Update that must follow.
func (d *Device[T]) UpdateTable(s *simd.Step, gradients []simd.Rows[T]) {
	if gradients[0].Lo != 0 || gradients[len(gradients)-1].Hi != int(d.Sparse.Rows) {
		panic("cuda: UpdateTable takes the whole table")
	}
	if !d.tableLearns() {
		return
	}
	d.setRows(gradients)
	if d.Clip == 0 {
		d.sendStep(s)
		d.updateTable()
	}
}
