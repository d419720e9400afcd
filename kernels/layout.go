package kernels

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// A Shape is that of one matrix of weights, with its biases.
type Shape struct {
	Name              string // in a file
	Layer             int    // of the net
	In, Out, Variants int
	SharedVariant     bool // the last
	Table             bool
	Shared            int  // rows of a table
	Unbiased          bool // its row of biases stays zero
}

// Chosen returns the number of variants that samples choose among.
func (s *Shape) Chosen() int {
	if s.SharedVariant {
		return s.Variants - 1
	}
	return s.Variants
}

// Parameters returns the number of weights and biases.
func (s *Shape) Parameters() int {
	if s.Unbiased {
		return s.In * s.Out
	}
	return (1 + s.In + s.Shared) * s.Out * s.Variants
}

// A Layout places parameters in one flat array, in the order that the
// kernels read them. Gradients and optimiser moments have the same layout.
type Layout struct {
	Shapes []Shape
	Layers [][]Panel // by shape
	Size   int
}

// A Panel is some neighbouring outputs of a layer, as a row-major matrix: first a row
// of biases, then a row for each input. Rows are padded with zeros to whole cache lines.
// A table is one panel, however wide, and ends with its shared rows.
type Panel struct {
	Layer   int
	Variant int
	Column  int // the first output
	Used    int // outputs
	Stride  int
	Rows    int
	Offset  int
}

// End returns the offset just past the panel.
func (p Panel) End() int { return p.Offset + p.Rows*p.Stride }

// NewLayout lays out a net whose parameters have type T.
func NewLayout[T simd.Float](net Net) *Layout { return layOut[T](net.Shapes()) }

// AdapterLayout lays out low-rank adapters for a net's dense layers, other than the frozen ones.
// Each is a pair of matrices, down to the rank and up again, whose product is added to its layer's weights.
func AdapterLayout[T simd.Float](net Net, rank int, frozen []int) *Layout {
	var shapes []Shape
	for l, s := range net.Shapes() {
		if !s.Table && !slices.Contains(frozen, l) {
			shapes = append(shapes,
				Shape{
					Name: fmt.Sprintf("adapters.%d.down", l), Layer: l, In: s.In, Out: rank,
					Variants: 1, Unbiased: true,
				},
				Shape{
					Name: fmt.Sprintf("adapters.%d.up", l), Layer: l, In: rank, Out: s.Out, Variants: 1, Unbiased: true,
				})
		}
	}
	return layOut[T](shapes)
}

func layOut[T simd.Float](shapes []Shape) *Layout {
	layout := &Layout{Shapes: shapes, Layers: make([][]Panel, len(shapes))}
	for l, s := range shapes {
		widest := simd.Panel[T]()
		if s.Table {
			widest = s.Out
		}
		for variant := range s.Variants {
			for column := 0; column < s.Out; column += widest {
				used := min(widest, s.Out-column)
				p := Panel{l, variant, column, used, simd.Padded[T](used), 1 + s.In + s.Shared, layout.Size}
				layout.Layers[l], layout.Size = append(layout.Layers[l], p), p.End()
			}
		}
	}
	return layout
}

// Table returns the table's panel, which starts the array, or an empty one.
func (l *Layout) Table() Panel {
	if l.Shapes[0].Table {
		return l.Layers[0][0]
	}
	return Panel{Stride: 1}
}

// Cut divides the array into about n equal pieces at row boundaries. It returns their starts, then Size.
func (l *Layout) Cut(n int) []int {
	cuts := []int{0}
	for _, panels := range l.Layers {
		for _, p := range panels {
			for i := len(cuts); i < n && i*l.Size/n < p.End(); i++ {
				cut := p.Offset + max(i*l.Size/n-p.Offset, 0)/p.Stride*p.Stride
				if cut > cuts[len(cuts)-1] {
					cuts = append(cuts, cut)
				}
			}
		}
	}
	return append(cuts, l.Size)
}

// CutDense divides what follows the table into pieces of about this many elements, at row boundaries.
// It returns their starts, then Size.
func (l *Layout) CutDense(elements int) []int {
	start := l.Table().End()
	return slices.Insert(slices.DeleteFunc(l.Cut(l.Size/elements+1), func(cut int) bool { return cut <= start }),
		0, start)
}

// Range returns where a layer's parameters start and end.
func (l *Layout) Range(layer int) (lo, hi int) {
	panels := l.Layers[layer]
	return panels[0].Offset, panels[len(panels)-1].End()
}
