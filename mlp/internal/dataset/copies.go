package dataset

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// A copying is the columns whose text a flag needs, whatever else becomes of them.
type copying struct {
	flag  string
	names []string
}

// mark finds the columns in a header.
func (c copying) mark(h *header) (err error) {
	h.copied, err = h.choose(c.flag, c.names)
	for _, j := range h.copied {
		if h.columns[j].nested {
			return fmt.Errorf("%s: %s: the cells of column %q are not single values",
				h.source, c.flag, h.columns[j].name)
		}
		if h.lists != "" && j != labelColumn {
			return fmt.Errorf("%s is read as sparse rows, whose only column for %s is label", h.source, c.flag)
		}
		h.columns[j].copied = true
		h.copiedNames = append(h.copiedNames, h.columns[j].name)
	}
	return err
}

// Copies are the cells of some columns as they were written, for each row of the files.
type Copies struct {
	Names []string
	text  []byte
	ends  []int64 // of the cells in text, row by row, after a 0
}

// Cell returns the text of a row in the kth column.
func (c *Copies) Cell(row, k int) []byte {
	i := row*len(c.Names) + k
	return c.text[c.ends[i]:c.ends[i+1]]
}

// A copier gathers one chunk's copies. It is nil if there are none.
type copier struct {
	columns []int
	row     [][]byte
	text    []byte
	ends    []int
}

func newCopier(columns []int) *copier {
	if columns == nil {
		return nil
	}
	return &copier{columns: columns, row: make([][]byte, len(columns))}
}

// set takes the current row's cell of column j, if that is copied.
func (c *copier) set(j int, content []byte) {
	for k, column := range c.columns {
		if column == j {
			c.row[k] = appendDecoded(c.row[k][:0], content)
		}
	}
}

func (c *copier) endRow() {
	for k, cell := range c.row {
		c.text = append(c.text, cell...)
		c.ends = append(c.ends, len(c.text))
		c.row[k] = cell[:0]
	}
}

// joinCopies gives the frame its copies. A process has the copiers of just the chunks that it read.
func (l *loader) joinCopies(f *frame, copiers []*copier) error {
	if f.copied == nil {
		return nil
	}
	type extent struct{ Bytes, Cells int }
	sizes, err := each(l, len(copiers), func(i int, _ *worker) (extent, error) {
		return extent{len(copiers[i].text), len(copiers[i].ends)}, nil
	})
	if err != nil {
		return err
	}
	starts := make([]extent, len(sizes)+1)
	for i, size := range sizes {
		starts[i+1] = extent{starts[i].Bytes + size.Bytes, starts[i].Cells + size.Cells}
	}
	text, err := l.newArray(f.source, simd.Uint8, starts[len(sizes)].Bytes)
	if err != nil {
		return err
	}
	ends, err := l.newArray(f.source, simd.Float64, starts[len(sizes)].Cells+1) // of the size of an int64
	if err != nil {
		return err
	}
	f.copies = &Copies{Names: f.copiedNames, text: text.Bytes, ends: simd.As[int64](ends.Bytes)}
	return do(l, len(copiers), func(i int, _ *worker) error {
		copy(f.copies.text[starts[i].Bytes:], copiers[i].text)
		for k, end := range copiers[i].ends {
			f.copies.ends[starts[i].Cells+k+1] = int64(starts[i].Bytes + end)
		}
		return nil
	})
}

// copyNumbers makes the copies of a frame whose format has no text.
func (l *loader) copyNumbers(f *frame) error {
	if f.copied == nil {
		return nil
	}
	const blockRows = 1 << 16
	copiers := make([]*copier, (f.rows+blockRows-1)/blockRows)
	err := do(l, len(copiers), func(i int, _ *worker) error {
		copiers[i] = newCopier(f.copied)
		for row := i * blockRows; row < min((i+1)*blockRows, f.rows); row++ {
			for _, j := range f.copied {
				table, at := f.locate(j)
				x := table.At(row, at)
				if f.columns[j].blurs(table.Element, x) {
					return blurError{f.source, f.columns[j].name, j}
				}
				if !math.IsNaN(x) {
					copiers[i].set(j, []byte(formatStored(x, table.Element)))
				}
			}
			copiers[i].endRow()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.joinCopies(f, copiers)
}
