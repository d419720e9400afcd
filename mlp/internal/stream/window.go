package stream

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A window has the rows that are being trained on, lane after lane, in memory that a node's ranks share. It has room
// for all the lanes, though a node fills only its own. So a row's number does not depend on the nodes.
type window struct {
	*form
	samples *kernels.Samples
	store   *frame.Store
	entries schema.Entries
}

// fit makes room for the rows of a tally, and may then replace the samples. All of the group call it.
func (w *window) fit(g frame.Group, s *schema.Schema, total tally) error {
	isValued := total.Valued > 0
	if old := w.samples; old != nil && total.Rows <= old.X.Rows && total.Entries <= len(w.entries.Index) {
		if !w.listed || old.Sparse.Valued || !isValued {
			return nil
		}
	}
	w.close()
	w.store = frame.NewStore(g, math.MaxInt)
	defer w.store.CloseFiles()
	var err error
	table := func(like simd.Table, rows int) simd.Table {
		if err == nil {
			like, err = w.store.NewTable("the stream's window", like.Element, rows, like.Columns)
		}
		return like
	}
	array := func(element simd.Element, n int) simd.Table {
		return table(simd.Table{Element: element, Columns: 1}, n)
	}
	rows, entries := total.Rows+total.Rows/8, total.Entries+total.Entries/8
	x, y := table(w.x, rows), table(w.y, rows)
	var weights, index simd.Table
	if w.weighted {
		weights = array(simd.Float32, rows)
	}
	if w.listed {
		index = array(simd.Float32, entries) // of the size of an int32
		w.entries = schema.Entries{Index: simd.As[int32](index.Bytes)[:index.Rows], Values: array(w.values, entries)}
	}
	if err != nil {
		return err
	}
	w.samples = new(w.present(s, x, isValued))
	w.samples.Y, w.samples.YScale = y, s.TargetScaling()
	w.samples.Transient = true
	if w.weighted {
		w.samples.Weights = simd.As[float32](weights.Bytes)
	}
	return nil
}

// present returns records as samples.
func (w *window) present(s *schema.Schema, records simd.Table, isValued bool) kernels.Samples {
	switch {
	case s.IsChess():
		return s.PositionSamples(records)
	case !w.listed:
		return s.RecordSamples()(records)
	}
	entries := w.entries
	if !isValued {
		entries.Values = simd.Table{}
	}
	all := simd.As[[listColumns]float64](records.Bytes)
	lists := new(schema.Lists).Sparse(&entries, func(row int) (first, end int) {
		return int(all[row][startColumn]), int(all[row][startColumn] + all[row][lengthColumn])
	})
	return kernels.Samples{X: records, Sparse: lists}
}

// put copies a lane in, after the rows and the entries of a tally.
func (w *window) put(l *lane, before tally) {
	if l.Rows == 0 {
		return
	}
	s := w.samples
	first := before.Rows
	end := before.Rows + l.Rows
	for row := 0; w.listed && row < l.Rows; row++ {
		l.x.Set(row, startColumn, l.x.At(row, startColumn)+float64(before.Entries))
	}
	simd.Copy(s.X.RowBytes(first, end), l.x.Bytes)
	simd.Copy(s.Y.RowBytes(first, end), l.y.Bytes)
	if w.weighted {
		copy(s.Weights[first:], l.weights)
	}
	if w.listed {
		copy(w.entries.Index[before.Entries:], l.index)
		copy(w.entries.Values.RowBytes(before.Entries, before.Entries+l.Entries), l.values.Bytes)
	}
}

func (w *window) close() {
	if w.store != nil {
		w.store.Close()
	}
	w.store, w.samples = nil, nil
}
