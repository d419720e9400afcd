package cuda

import "github.com/convoy/convoy/internal/simd"

// Gradient implements [kernels.Device]. Each layer's goes to the host while the next one's is computed.
func (d *Device[T]) Gradient(dst []T, lo, hi int) {
	d.startDownload()
	for l := range d.learning {
		if first, end := d.layout.Range(l); first < hi && end > lo {
			d.await(d.arrived[l])
		}
	}
	if table := d.layout.Table(); lo < table.End() {
		rows := d.TableGradient()
		rows = rows.Within(lo/table.Stride, min(hi, table.End())/table.Stride)
		rows.Scatter(dst)
		dst, lo = dst[min(hi, table.End())-lo:], min(hi, table.End())
	}
	eachRow(d.layout, d.learning, dst, d.staged, lo, hi, toHost)
}

func (d *Device[T]) startDownload() {
	if d.launchQueued(false); d.leaving {
		return
	}
	if d.leaving = true; d.Splits > 1 {
		d.gradients(0, len(d.learning))
		d.total()
	}
	for i := range d.learning {
		first, n := int(d.learning[i].Offset), d.learning[i].elements()
		if n == 0 {
			first, n = 0, len(d.selection.Touched)*d.table.Stride*int(truth(d.tableLearns()))
		} else if d.Splits == 1 {
			d.gradients(i, i+1)
		}
		record(d.computed, d.compute)
		if follow(d.download, d.computed); n > 0 {
			receive(simd.As[byte](d.staged[first:][:n]), d.argument.Gradient+address(first*d.size), d.download)
		}
		record(d.arrived[i], d.download)
	}
}

// The coefficients are data, not arguments, or a graph would repeat those of its first step.
func coefficients(s *simd.Step) []byte {
	return bytesOf(&step{s.Scale, s.Decay, s.Rate, s.Shrink, s.Beta1, s.Beta2, s.Epsilon})
}

func (d *Device[T]) sendStep(s *simd.Step) {
	copy(d.step, coefficients(s))
	send(d.stepAt, d.step, d.compute)
	d.Step = d.stepAt
}

// Update implements [kernels.Device].
func (d *Device[T]) Update(s *simd.Step, lo, hi int, parts [][]T) {
	table := d.layout.Table()
	if lo != 0 && lo != table.End() || hi != d.layout.Size || len(parts) != 1 || parts[0] == nil && (!d.queued || lo != 0) {
		panic("cuda: Update takes the whole layout or all past a table, with one sum or else straight after Backpropagate")
	}
	if parts[0] == nil {
		copy(d.tray.host, coefficients(s))
		d.launchQueued(true)
		return
	}
	if lo < table.End() {
		d.UpdateTable(s, []simd.Rows[T]{{Hi: table.Rows, Width: table.Stride, Index: simd.Counting(table.Rows), Values: parts[0][:table.End()]}})
	}
	d.launchQueued(false)
	d.store(d.argument.Gradient, parts[0][table.End()-lo:], table.End())
	if d.sendStep(s); d.Clip > 0 {
		splits := d.Splits
		d.Splits = 1
		d.total()
		d.Splits = splits
	}
	d.apply(d.Clip > 0)
}
