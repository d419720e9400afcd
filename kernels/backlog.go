package kernels

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// A Backlog is the steps that rows of a table have yet to take. A row with no gradient is left alone, and later takes
// all the steps that it has missed at once, with the result of taking each in turn, up to rounding.
//
// After j such steps the moments are β₁ʲ m and β₂ʲ v, so Adam's step j moves a weight by m cⱼ/(√v + eⱼ), where
// cⱼ = rateⱼ (β₁/√β₂)ʲ and eⱼ = epsilonⱼ/√β₂ʲ. Past a horizon, cⱼ is too small to count. Before it, all eⱼ lie near a
// centre E, and with u = E/(√v + E) and dⱼ = 1 - eⱼ/E,
//
//	Σⱼ cⱼ/(√v + eⱼ) = Σₙ uⁿ⁺¹ Σⱼ cⱼ dⱼⁿ/E.
//
// The inner sums depend only on where the row stopped, so the backlog keeps a few for each such place.
type Backlog[T simd.Float] struct {
	// Steps are those since all rows were last up to date, as the table takes them.
	Steps []simd.Step
	// Stamps has for each row 1 more than the Steps that it has taken, or 0 if it has taken none and has no moments.
	// Those who share the parameters share the stamps.
	Stamps []int32

	width  int       // of a row
	places []place   // by steps taken, and one more
	ages   []age     // by steps missed
	series []float64 // of all places
}

// A place is what all rows that stopped after the same step have in common.
type place struct {
	kept   float64 // the product of the factors by which decay has shrunk a weight since the first step
	centre float64
	lo, hi int // of the series, whose terms are divided by the kept of their own steps
}

// An age has the powers for a number of steps.
type age struct {
	beta1, beta2 float64
	growth       float64 // of epsilon, beside the root of the second moment
}

// Limits of a backlog, which keep its sums few and finite.
const (
	mostSteps   = 1 << 13
	mostHorizon = 1 << 11
	mostGrowth  = 8
	mostDecay   = 0.01 // in a step
	leastKept   = 1e-100
)

// Deferrable reports whether a backlog can hold steps like this one, for elements of a type.
// It cannot if decay is part of the gradient that moments follow.
func Deferrable(step *simd.Step, element simd.Element) bool {
	if step.Limit != 0 || step.Rule.TakesSigns() || keptBy(step) < 1-mostDecay {
		return false
	}
	if step.Rule == simd.SGD {
		return true
	}
	steps := horizon(step, element)
	return step.Decay == 0 && steps <= mostHorizon && math.Pow(growthOf(step), float64(steps)) <= mostGrowth
}

// keptBy returns the factor by which a step shrinks a weight.
func keptBy(step *simd.Step) float64 {
	if step.Rule == simd.SGD {
		return 1 - step.Rate*step.Decay
	}
	return step.Shrink
}

func growthOf(step *simd.Step) float64 {
	if step.Rule != simd.Adam {
		return 1
	}
	return 1 / math.Sqrt(step.Beta2)
}

// powersToVanish returns the least power of a ratio that rounding would lose beside 1.
func powersToVanish(ratio float64, element simd.Element) int {
	if !(ratio < 1) {
		return math.MaxInt
	}
	bits := 24.0
	if element == simd.Float64 {
		bits = 53
	}
	return int(min(-bits/math.Log2(ratio), math.MaxInt32)) + 1
}

func horizon(step *simd.Step, element simd.Element) int {
	return powersToVanish(step.Beta1*growthOf(step), element)
}

// NewBacklog returns one without steps, for rows of a width.
func NewBacklog[T simd.Float](stamps []int32, width int) *Backlog[T] {
	return &Backlog[T]{
		Stamps: stamps,
		width:  width,
		places: []place{{kept: 1}},
		ages:   []age{{beta1: 1, beta2: 1, growth: 1}},
	}
}

// Clear drops the steps, once [Backlog.Settle] has been through all rows.
func (b *Backlog[T]) Clear() {
	b.Steps = b.Steps[:0]
	b.places = b.places[:1]
	b.series = b.series[:0]
}

// Full reports whether all rows should catch up before the next step.
func (b *Backlog[T]) Full() bool {
	return len(b.Steps) >= mostSteps || b.places[len(b.Steps)].kept < leastKept
}

// Append adds a step that the rows with a gradient have taken. All steps must have the same rule and betas.
func (b *Backlog[T]) Append(step simd.Step) {
	n := len(b.Steps)
	b.Steps = append(b.Steps, step)
	if len(b.ages) == n+1 {
		beta2 := float64(T(step.Beta2)) // as an update rounds it
		last := b.ages[n]
		b.ages = append(b.ages, age{last.beta1 * step.Beta1, last.beta2 * beta2, last.growth * growthOf(&step)})
	}
	factor := keptBy(&step)
	if step.Rule != simd.SGD {
		factor = float64(T(factor))
	}
	kept := b.places[n].kept * factor
	b.places = append(b.places, place{kept: kept})
	if step.Rule == simd.SGD {
		return
	}
	steps := horizon(&step, simd.ElementOf[T]())
	b.open(&b.places[n], &step, steps)
	rate := step.Rate / kept
	for j := 1; j <= min(steps, n+1); j++ {
		p, a := &b.places[n+1-j], &b.ages[j]
		term := rate * a.beta1 * a.growth
		ratio := 1 - step.Epsilon*a.growth/p.centre
		for i := p.lo; i < p.hi; i++ {
			b.series[i] += term
			term *= ratio
		}
	}
}

// open gives a place its centre and the terms that it needs, from the first step that its rows miss.
func (b *Backlog[T]) open(p *place, step *simd.Step, horizon int) {
	terms := 1
	p.centre = 1
	if step.Rule == simd.Adam {
		last := *step
		last.Correct(step.Number + horizon)
		least := step.Epsilon * growthOf(step)
		most := last.Epsilon * math.Pow(growthOf(step), float64(horizon))
		p.centre = (least + most) / 2
		terms = powersToVanish(math.Abs(most-least)/(most+least), simd.ElementOf[T]())
	}
	p.lo = len(b.series)
	p.hi = p.lo + terms
	b.series = append(b.series, make([]float64, terms)...)
}

// coast applies the missed steps to rows [lo, hi), which have the same stamp. Their weights go to next.
func (b *Backlog[T]) coast(u *simd.Unit[T], next []T, state *simd.State[T], lo, hi int, movesMoments bool) {
	stamp, n := int(b.Stamps[lo]), len(b.Steps)
	taken := min(max(stamp-1, 0), n)
	p, a := &b.places[taken], &b.ages[n-taken]
	rows := state.Slice(lo*b.width, hi*b.width)
	c := simd.Coast{Keep: b.places[n].kept / p.kept}
	if stamp > 0 && taken < n {
		c.Moments = b.Steps[0].Rule.Moments()
	}
	if c.Moments > 0 {
		c.Beta1, c.Beta2 = a.beta1, a.beta2
		c.Centre = p.centre
		c.Scale = b.places[n].kept / p.centre
		c.Series = b.series[p.lo:p.hi]
	}
	if c.Moments > 0 || c.Keep != 1 || &next[0] != &rows.W()[0] {
		u.Coast(&c, next, rows, movesMoments)
	}
}

// Read writes a row's weights as they are after all the steps. It changes nothing.
func (b *Backlog[T]) Read(u *simd.Unit[T], dst []T, state *simd.State[T], row int) {
	b.coast(u, dst, state, row, row+1, false)
}

// Admit brings a row up to date, and counts it as having taken the next step too, which the caller must apply.
func (b *Backlog[T]) Admit(u *simd.Unit[T], state *simd.State[T], row int) {
	b.coast(u, state.W[row*b.width:], state, row, row+1, true)
	b.Stamps[row] = int32(len(b.Steps)) + 2
}

// Settle brings rows [lo, hi) up to date, and stamps them for a backlog that has been cleared.
func (b *Backlog[T]) Settle(u *simd.Unit[T], state *simd.State[T], lo, hi int) {
	b.sweep(u, state, lo, hi, true)
	for row, stamp := range b.Stamps[lo:hi] {
		if stamp > 1 {
			b.Stamps[lo+row] = 1
		}
	}
}

// Show brings all rows' weights up to date, and nothing else. The earlier weights must be put back before a step.
func (b *Backlog[T]) Show(u *simd.Unit[T], state *simd.State[T]) {
	b.sweep(u, state, 0, len(b.Stamps), false)
}

func (b *Backlog[T]) sweep(u *simd.Unit[T], state *simd.State[T], lo, hi int, movesMoments bool) {
	for lo < hi {
		end := lo + 1
		for end < hi && b.Stamps[end] == b.Stamps[lo] {
			end++
		}
		b.coast(u, state.W[lo*b.width:], state, lo, end, movesMoments)
		lo = end
	}
}

// Stamp finds the rows that have moments, in a state that is up to date.
func (b *Backlog[T]) Stamp(state *simd.State[T]) {
	for row := range b.Stamps {
		if state.HasMoments(row*b.width, (row+1)*b.width) {
			b.Stamps[row] = 1
		}
	}
}
