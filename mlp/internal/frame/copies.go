package frame

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// A Copying is the columns whose text a flag needs, whatever else becomes of them.
type Copying struct {
	Flag  string
	Names []string
}

// Mark finds the columns in a header.
func (c Copying) Mark(h *Header) (err error) {
	h.Copied, err = h.Choose(c.Flag, c.Names)
	for _, j := range h.Copied {
		if h.Columns[j].Nested {
			return fmt.Errorf("%s: %s: the cells of column %q are not single values",
				h.Source, c.Flag, h.Columns[j].Name)
		}
		if h.Lists != "" && j != LabelColumn {
			return fmt.Errorf("%s is read as sparse rows, whose only column for %s is label", h.Source, c.Flag)
		}
		h.Columns[j].Copied = true
		h.CopiedNames = append(h.CopiedNames, h.Columns[j].Name)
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

// A Copier gathers one chunk's copies. It is nil if there are none.
type Copier struct {
	columns []int
	row     [][]byte
	text    []byte
	ends    []int
}

// NewCopier returns a copier of some columns, or nil if there are none.
func NewCopier(columns []int) *Copier {
	if columns == nil {
		return nil
	}
	return &Copier{columns: columns, row: make([][]byte, len(columns))}
}

// Set takes the current row's cell of column j, if that is copied.
func (c *Copier) Set(j int, content []byte) {
	for k, column := range c.columns {
		if column == j {
			c.row[k] = appendDecoded(c.row[k][:0], content)
		}
	}
}

// EndRow stores the cells that were set. The others are empty.
func (c *Copier) EndRow() {
	for k, cell := range c.row {
		c.text = append(c.text, cell...)
		c.ends = append(c.ends, len(c.text))
		c.row[k] = cell[:0]
	}
}

// JoinCopies gives the frame its copies. A process has the copiers of just the chunks that it read.
func (s *Store) JoinCopies(f *Frame, copiers []*Copier) error {
	if f.Copied == nil {
		return nil
	}
	type extent struct{ Bytes, Cells int }
	sizes, err := Each(s, len(copiers), func(i int, _ *Worker) (extent, error) {
		return extent{len(copiers[i].text), len(copiers[i].ends)}, nil
	})
	if err != nil {
		return err
	}
	starts := make([]extent, len(sizes)+1)
	for i, size := range sizes {
		starts[i+1] = extent{starts[i].Bytes + size.Bytes, starts[i].Cells + size.Cells}
	}
	text, err := s.NewArray(f.Source, simd.Uint8, starts[len(sizes)].Bytes)
	if err != nil {
		return err
	}
	ends, err := s.NewArray(f.Source, simd.Float64, starts[len(sizes)].Cells+1) // of the size of an int64
	if err != nil {
		return err
	}
	f.Copies = &Copies{Names: f.CopiedNames, text: text.Bytes, ends: simd.As[int64](ends.Bytes)}
	return Do(s, len(copiers), func(i int, _ *Worker) error {
		copy(f.Copies.text[starts[i].Bytes:], copiers[i].text)
		for k, end := range copiers[i].ends {
			f.Copies.ends[starts[i].Cells+k+1] = int64(starts[i].Bytes + end)
		}
		return nil
	})
}

// CopyNumbers makes the copies of a frame whose format has no text.
func (s *Store) CopyNumbers(f *Frame) error {
	if f.Copied == nil {
		return nil
	}
	const blockRows = 1 << 16
	copiers := make([]*Copier, (f.Rows+blockRows-1)/blockRows)
	err := Do(s, len(copiers), func(i int, _ *Worker) error {
		copiers[i] = NewCopier(f.Copied)
		for row := i * blockRows; row < min((i+1)*blockRows, f.Rows); row++ {
			for _, j := range f.Copied {
				table, at := f.Locate(j)
				x := table.At(row, at)
				if f.Columns[j].Blurs(table.Element, x) {
					return BlurError{f.Source, f.Columns[j].Name, j}
				}
				if !math.IsNaN(x) {
					copiers[i].Set(j, []byte(FormatStored(x, table.Element)))
				}
			}
			copiers[i].EndRow()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.JoinCopies(f, copiers)
}
