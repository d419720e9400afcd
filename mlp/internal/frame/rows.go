package frame

import (
	"iter"
	"slices"
)

// DropRows removes the rows whose cells in some columns pass a test, and returns their number.
func (s *Store) DropRows(f *Frame, columns []int, test func(cells []float64) bool) (int, error) {
	blocks, err := EachBlock(s, f, func(lo, hi int) (rows []int, _ error) {
		for i, cells := range f.Scan(columns, lo, hi) {
			if test(cells) {
				rows = append(rows, i)
			}
		}
		return rows, nil
	})
	rows := slices.Concat(blocks...)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	err = Do(s, 1, func(int, *Worker) error {
		ends := append(slices.Clone(rows[1:]), f.Rows)
		for k, row := range rows {
			f.MoveRows(row-k, row+1, ends[k]-row-1)
		}
		return nil
	})
	var originals []int
	for row, original := range f.OriginalRows() {
		if len(originals) < len(rows) && row == rows[len(originals)] {
			originals = append(originals, original)
		}
	}
	f.Dropped = append(f.Dropped, originals...)
	slices.Sort(f.Dropped)
	s.Dropped += len(rows)
	f.Truncate(f.Rows - len(rows))
	return len(rows), err
}

// OriginalRows yields each row with the number that it had before any were dropped.
func (f *Frame) OriginalRows() iter.Seq2[int, int] {
	return func(yield func(row, original int) bool) {
		before := 0
		for row := range f.Rows {
			for before < len(f.Dropped) && f.Dropped[before] <= row+before {
				before++
			}
			if !yield(row, row+before) {
				return
			}
		}
	}
}

// Original returns the number that a row had in its file, before any were dropped.
func (f *Frame) Original(row int) int {
	for _, dropped := range f.Dropped {
		if dropped <= row {
			row++
		}
	}
	for _, jump := range slices.Backward(f.Jumps) {
		if jump.Row <= row {
			return jump.InFile + row - jump.Row
		}
	}
	return row
}

// Scan yields rows lo to hi-1 of some columns, in a slice that it reuses.
func (f *Frame) Scan(columns []int, lo, hi int) iter.Seq2[int, []float64] {
	return func(yield func(row int, cells []float64) bool) {
		if len(columns) != 1 {
			read := f.Reader(columns)
			for row := lo; row < hi; row++ {
				if !yield(row, read(row)) {
					return
				}
			}
			return
		}
		// Each cell of one column is in another cache line. A tight loop over many waits for them all at once.
		table, at := f.Locate(columns[0])
		batch := make([]float64, min(hi-lo, 256))
		for first := lo; first < hi; first += len(batch) {
			batch = batch[:min(len(batch), hi-first)]
			table.ReadColumn(batch, first, at)
			for i := range batch {
				if !yield(first+i, batch[i:i+1]) {
					return
				}
			}
		}
	}
}
