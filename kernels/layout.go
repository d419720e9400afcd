package kernels

import "github.com/convoy/convoy/internal/simd"

// A Layout places a net's parameters in one flat array, in the order that the
// kernels read them. Gradients and optimiser moments have the same layout.
type Layout struct {
	Layers [][]Panel
	Size   int
}

// A Panel is some neighbouring outputs of a layer, as a row-major matrix: first a row
// of biases, then a row for each input. Rows are padded with zeros to whole cache lines.
type Panel struct {
	Layer  int
	Column int // the first output
	Used   int // outputs
	Stride int
	Rows   int
	Offset int
}

// End returns the offset just past the panel.
func (p *Panel) End() int { return p.Offset + p.Rows*p.Stride }

// NewLayout lays out a net whose parameters have type T.
func NewLayout[T simd.Float](net Net) *Layout {
	layout := &Layout{Layers: make([][]Panel, net.Layers())}
	for l := range layout.Layers {
		for column := 0; column < net.Widths[l+1]; column += simd.Panel[T]() {
			used := min(simd.Panel[T](), net.Widths[l+1]-column)
			p := Panel{l, column, used, simd.Padded[T](used), net.Widths[l] + 1, layout.Size}
			layout.Layers[l], layout.Size = append(layout.Layers[l], p), p.End()
		}
	}
	return layout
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

// Range returns where a layer's parameters start and end.
func (l *Layout) Range(layer int) (lo, hi int) {
	panels := l.Layers[layer]
	return panels[0].Offset, panels[len(panels)-1].End()
}
