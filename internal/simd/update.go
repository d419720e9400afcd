package simd

import (
	"math"
	"slices"
	"unsafe"
)

// A Rule is a form of optimiser update.
type Rule int

// The rules, for a weight w with gradient g and moments m and v.
const (
	SGD      Rule = iota // w -= Rate g
	Momentum             // m = Beta1 m + g;  w -= Rate m
	Adam                 // m += (1-Beta1)(g-m);  v = Beta2 v + (1-Beta2)g²;  w = Shrink w - Rate m/(√v + Epsilon)
	Lion                 // w = Shrink w - Rate sign(m + (1-Beta1)(g-m));  m += (1-Beta2)(g-m)
	ruleCount
)

var ruleKinds = [ruleCount]struct {
	name    string
	moments int
	shrinks bool
	signs   bool
}{
	SGD:      {name: "sgd"},
	Momentum: {name: "momentum", moments: 1},
	Adam:     {name: "adam", moments: 2, shrinks: true},
	Lion:     {name: "lion", moments: 1, shrinks: true, signs: true},
}

// TakesSigns reports whether the rule moves each weight by the rate, in the direction of a sign.
func (r Rule) TakesSigns() bool { return ruleKinds[r].signs }

// Rules lists them all.
func Rules() (all []Rule) {
	for rule := range ruleCount {
		all = append(all, rule)
	}
	return all
}

func (r Rule) String() string { return ruleKinds[r].name }

// Moments returns how many the rule keeps for each weight.
func (r Rule) Moments() int { return ruleKinds[r].moments }

func (r Rule) shrinks() bool { return ruleKinds[r].shrinks }

// A Step is one optimiser update, with gradient g = Scale*(sum of parts) + Decay*w.
type Step struct {
	Rule                       Rule
	Scale, Decay, Rate, Shrink float64
	Beta1, Beta2, Epsilon      float64
	Limit                      float64 // if it is not 0, weights are kept within plus and minus this
	// Number counts the updates from 1, if Rate and Epsilon include Adam's correction of the moments' bias.
	// Else it is 0.
	Number int
}

// Correct includes the correction for the update of this number, in place of any other.
func (s *Step) Correct(number int) {
	if s.Number > 0 {
		first, second := s.biases()
		s.Rate = s.Rate * first / second
		s.Epsilon /= second
	}
	s.Number = number
	first, second := s.biases()
	s.Rate = s.Rate * second / first
	s.Epsilon *= second
}

// biases returns the factors by which the first moment and the root of the second fall short.
func (s *Step) biases() (first, second float64) {
	return 1 - power(s.Beta1, s.Number), math.Sqrt(1 - power(s.Beta2, s.Number))
}

// power is quick once the result is too small to change 1.
func power(beta float64, n int) float64 {
	if (1-beta)*float64(n) > 40 {
		return 0
	}
	return math.Pow(beta, float64(n))
}

func (s *Step) limit() float64 {
	if s.Limit == 0 {
		return math.Inf(1)
	}
	return s.Limit
}

// Idle reports whether the step leaves a weight alone if its gradient and moments are zero.
func (s *Step) Idle() bool { return s.Decay == 0 && (!s.Rule.shrinks() || s.Shrink == 1) }

// A State is weights and as many of their moments as the rule keeps.
type State[T Float] struct{ W, M, V []T }

// A Run is some elements of a state. It is small enough to pass in registers: a copy of three slices that have just
// been written would wait for all earlier stores, which takes longer than updating a short row.
type Run[T Float] struct {
	state  *State[T]
	lo, hi int
}

// Slice returns elements [lo, hi).
func (s *State[T]) Slice(lo, hi int) Run[T] { return Run[T]{s, lo, hi} }

// All returns as many elements as there are weights.
func (s *State[T]) All() Run[T] { return s.Slice(0, len(s.W)) }

// W returns the run's weights.
func (r Run[T]) W() []T { return r.state.W[r.lo:r.hi] }

// M returns its first moments, if the state has those.
func (r Run[T]) M() []T { return r.moments(r.state.M) }

// V returns its second moments, if the state has those.
func (r Run[T]) V() []T { return r.moments(r.state.V) }

func (r Run[T]) moments(all []T) []T { return all[min(r.lo, len(all)):min(r.hi, len(all))] }

func (r Run[T]) slices() State[T] { return State[T]{r.W(), r.M(), r.V()} }

// HasMoments reports whether any moment of elements [lo, hi) is not zero.
func (s *State[T]) HasMoments(lo, hi int) bool {
	return !AllZero(s.Slice(lo, hi).M()) || !AllZero(s.Slice(lo, hi).V())
}

// AllZero reports whether all the values are zero.
func AllZero[T Float](values []T) bool {
	return !slices.ContainsFunc(values, func(x T) bool { return x != 0 })
}

func (u *Unit[T]) setParts(w []T, parts [][]T, skip int) *updateArgs {
	for _, part := range parts {
		_ = part[skip+len(w)-1]
	}
	args := &u.update
	args.parts = unsafe.Pointer(&parts[0])
	args.count = len(parts)
	args.skip = skip * sizeOf[T]()
	args.w, args.bytes = address(w), len(w)*sizeOf[T]()
	return args
}

// Reduce sets dst[i] to the sum, in order, of part[skip+i], and returns the sum of its squares.
func (u *Unit[T]) Reduce(dst []T, parts [][]T, skip int) float64 {
	if u.asm == nil {
		return reduce(dst, parts, skip)
	}
	u.asm.reduce(u.setParts(dst, parts, skip))
	return u.update.squares
}

// Update sums the parts as Reduce does, and applies the step, in one pass.
// The new weights go to next, which may be the old ones or a part.
func (u *Unit[T]) Update(step *Step, next []T, run Run[T], parts [][]T, skip int) {
	if u.asm == nil {
		update(step, next, run.slices(), parts, skip)
		return
	}
	u.asm.update[step.Rule](u.setUpdate(step, next, run, parts, skip))
}

// UpdateAhead is Update of the run's own weights by Adam, for one part. It replaces that part by the new weights,
// moved on as far as lead more steps with the same moments and no decay would take them.
func (u *Unit[T]) UpdateAhead(step *Step, run Run[T], part [][]T, skip int, lead float64) {
	if u.asm == nil {
		state := run.slices()
		update(step, state.W, state, part, skip)
		for i, w := range state.W {
			part[0][skip+i] = w - T(lead*step.Rate)*adamDirection(step, &state, i)
		}
		return
	}
	args := u.setUpdate(step, part[0][skip:], run, part, skip)
	args.lead = lead * step.Rate
	u.asm.adamAhead(args)
}

func (u *Unit[T]) setUpdate(step *Step, next []T, run Run[T], parts [][]T, skip int) *updateArgs {
	args := u.setParts(run.W(), parts, skip)
	args.next = address(next[:run.hi-run.lo])
	if step.Rule.Moments() > 0 {
		args.m = address(run.state.M[run.lo:run.hi])
	}
	if step.Rule.Moments() > 1 {
		args.v = address(run.state.V[run.lo:run.hi])
	}
	args.scale = step.Scale
	args.decay = step.Decay
	args.rate = step.Rate
	args.shrink = step.Shrink
	args.beta1 = step.Beta1
	args.gain1 = 1 - step.Beta1
	args.beta2 = step.Beta2
	args.gain2 = 1 - step.Beta2
	args.epsilon, args.limit = step.Epsilon, step.limit()
	return args
}
