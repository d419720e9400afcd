package simd

import (
	"math"
	"unsafe"
)

// A Rule is a form of optimiser update. Its value is the number of moments it keeps.
type Rule int

// The rules, for a weight w with gradient g and moments m and v.
const (
	SGD      Rule = iota // w -= Rate g
	Momentum             // m = Beta1 m + g;  w -= Rate m
	Adam                 // m += (1-Beta1)(g-m);  v = Beta2 v + (1-Beta2)g²;  w = Shrink w - Rate m/(√v + Epsilon)
)

// A Step is one optimiser update, with gradient g = Scale*(sum of parts) + Decay*w.
type Step struct {
	Rule                       Rule
	Scale, Decay, Rate, Shrink float64
	Beta1, Beta2, Epsilon      float64
	Limit                      float64 // if it is not 0, weights are kept within plus and minus this
}

func (s *Step) limit() float64 {
	if s.Limit == 0 {
		return math.Inf(1)
	}
	return s.Limit
}

// Idle reports whether the step leaves a weight alone if its gradient and moments are zero.
func (s *Step) Idle() bool { return s.Decay == 0 && (s.Rule != Adam || s.Shrink == 1) }

// State is a run of weights and as many of their moments as the rule keeps.
type State[T Float] struct{ W, M, V []T }

// Slice returns elements [lo, hi) of the weights, and of the moments that there are.
func (s *State[T]) Slice(lo, hi int) State[T] {
	return State[T]{s.W[lo:hi], s.M[min(lo, len(s.M)):min(hi, len(s.M))], s.V[min(lo, len(s.V)):min(hi, len(s.V))]}
}

func (u *Unit[T]) setParts(w []T, parts [][]T, skip int) *updateArgs {
	for _, part := range parts {
		_ = part[skip+len(w)-1]
	}
	args := &u.update
	args.parts, args.count, args.skip = unsafe.Pointer(&parts[0]), len(parts), skip*sizeOf[T]()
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
func (u *Unit[T]) Update(step *Step, next []T, state State[T], parts [][]T, skip int) {
	if u.asm == nil {
		update(step, next, state, parts, skip)
		return
	}
	args := u.setParts(state.W, parts, skip)
	args.next = address(next[:len(state.W)])
	if step.Rule >= Momentum {
		args.m = address(state.M[:len(state.W)])
	}
	if step.Rule >= Adam {
		args.v = address(state.V[:len(state.W)])
	}
	args.scale, args.decay, args.rate, args.shrink = step.Scale, step.Decay, step.Rate, step.Shrink
	args.beta1, args.gain1, args.beta2, args.gain2 = step.Beta1, 1-step.Beta1, step.Beta2, 1-step.Beta2
	args.epsilon, args.limit = step.Epsilon, step.limit()
	u.asm.update[step.Rule](args)
}
