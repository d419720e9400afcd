package sampler

// A Deal hands out a window's rows, which lie lane after lane, as cards are dealt: row i goes to column i % Columns,
// and a step takes one column or several. So every batch draws evenly on all lanes, however many rows each has, and
// any run of the rows has its even part of each batch. No column has more rows than the grain, and they differ by
// at most one.
type Deal struct {
	Rows, Columns int

	grain   int
	inOrder bool
}

// NewDeal returns the deal of a window's rows. In order, a column is the next grain of rows.
func NewDeal(rows, grain int, inOrder bool) Deal {
	return Deal{Rows: rows, Columns: (rows + grain - 1) / grain, grain: grain, inOrder: inOrder}
}

// Hand returns the batch of at most n samples, or else of one column, that starts with a column.
func (d *Deal) Hand(column, n int) Hand {
	return Hand{deal: d, column: column, Columns: min(max(n/d.grain, 1), d.Columns-column)}
}

// A Hand is some neighbouring columns of a deal. Its rows ascend. It implements [kernels.Batch].
type Hand struct {
	Columns int
	// Start is the position of the first sample that Rows gives.
	Start int

	deal   *Deal
	column int
}

// Before returns how many of the hand's rows come before a row of the window.
func (h *Hand) Before(row int) int {
	d := h.deal
	if d.inOrder {
		return min(max(row-h.column*d.grain, 0), h.Columns*d.grain)
	}
	return row/d.Columns*h.Columns + min(max(row%d.Columns-h.column, 0), h.Columns)
}

// Samples returns the number of the hand's rows.
func (h *Hand) Samples() int { return h.Before(h.deal.Rows) }

// Rows implements [kernels.Batch].
func (h *Hand) Rows(dst []int, position int) {
	d := h.deal
	position += h.Start
	switch {
	case d.inOrder:
		for k := range dst {
			dst[k] = h.column*d.grain + position + k
		}
	case h.Columns == 1:
		for k := range dst {
			dst[k] = h.column + (position+k)*d.Columns
		}
	default:
		for k := range dst {
			dst[k] = h.column + (position+k)/h.Columns*d.Columns + (position+k)%h.Columns
		}
	}
}
