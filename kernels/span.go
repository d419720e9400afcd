package kernels

import (
	"slices"
	"sort"

	"github.com/convoy/convoy/internal/simd"
)

// A Span is a range of a layout, and how its updates differ from the step.
type Span struct {
	Lo, Hi int
	Decay  float64 // a factor of the step's
	Limit  float64 // of the weights, or 0
	Start  int     // see [Options.Starts]
}

// Spans are the parts of a layout that learn, in order.
type Spans []Span

// Spans returns them for the layout of the parameters that a device with these options trains.
func (o *Options) Spans(net Net, layout *Layout) (all Spans) {
	add := func(s Span) {
		if n := len(all); n > 0 && all[n-1] == (Span{all[n-1].Lo, s.Lo, s.Decay, s.Limit, s.Start}) {
			all[n-1].Hi = s.Hi
		} else if s.Lo < s.Hi {
			all = append(all, s)
		}
	}
	for i, shape := range layout.Shapes {
		if slices.Contains(o.Frozen, shape.Layer) {
			continue
		}
		t := o.Tuning(net, &shape)
		for _, p := range layout.Layers[i] {
			weights, shared := p.Offset+p.Stride, p.End()-shape.Shared*p.Stride
			add(Span{p.Offset, weights, t.Decay, t.BiasLimit, t.Start})
			add(Span{weights, shared, t.Decay, t.Limit, t.Start})
			add(Span{shared, p.End(), t.Decay, t.SharedLimit, t.Start})
		}
	}
	return all
}

// A Tuning is how the updates of one matrix differ from the step. A limit of 0 is none.
type Tuning struct {
	Decay, BiasLimit, Limit, SharedLimit float64
	Start                                int
}

// Tuning returns how the updates of a shape's matrix differ from the step.
func (o *Options) Tuning(net Net, shape *Shape) Tuning {
	t := Tuning{Decay: 1}
	if o.Decays != nil {
		t.Decay = o.Decays[shape.Layer]
	}
	if shape.Layer < len(o.Starts) {
		t.Start = o.Starts[shape.Layer]
	}
	if net.Quantisers != nil && o.LoRARank == 0 {
		g := net.Quantisers[shape.Layer]
		t.BiasLimit, t.Limit = g.BiasLimit(), g.Limit()
		if shape.Shared > 0 {
			t.SharedLimit, t.Limit = g.SharedLimit(), t.Limit-g.SharedLimit()
		}
	}
	return t
}

// Adjust turns a step into the one that the span takes.
func (s *Span) Adjust(step *simd.Step) {
	step.Limit = s.Limit
	if s.Decay != 1 {
		step.Decay *= s.Decay
		step.Shrink = 1 - s.Decay*(1-step.Shrink)
	}
	if s.Start > 0 && step.Number > 0 {
		step.Correct(max(step.Number-s.Start, 1))
	}
}

// From returns the spans that end after an offset.
func (spans Spans) From(offset int) Spans {
	return spans[sort.Search(len(spans), func(i int) bool { return spans[i].Hi > offset }):]
}

// Update is [simd.Unit.Update] for those of elements [lo, hi) of the state that learn.
// Next and the parts start with element lo.
func Update[T simd.Float](
	u *simd.Unit[T], spans Spans, step *simd.Step, state *simd.State[T], lo, hi int, next []T, parts [][]T,
) {
	spans = spans.From(lo)
	for i := 0; i < len(spans) && spans[i].Lo < hi; i++ {
		s, own := &spans[i], *step
		s.Adjust(&own)
		first := max(lo, s.Lo)
		u.Update(&own, next[first-lo:], state.Slice(first, min(hi, s.Hi)), parts, first-lo)
	}
}
