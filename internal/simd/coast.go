package simd

import (
	"math"
	"unsafe"
)

// A Coast is the effect of several updates whose gradient is zero, on a weight w with moments m and v:
//
//	w = Keep w - Scale m f;  m = Beta1 m;  v = Beta2 v
//
// With one moment, f is Series[0]. With two, it is the sum of Series[n] uⁿ⁺¹, where u = Centre/(√v + Centre).
type Coast struct {
	Moments            int
	Keep, Beta1, Beta2 float64
	Scale, Centre      float64
	Series             []float64
}

// Coast writes the run's weights after the updates to next, which may be the old ones.
// It changes the moments only if it is told to.
func (u *Unit[T]) Coast(c *Coast, next []T, run Run[T], movesMoments bool) {
	if len(u.series) < len(c.Series) {
		u.series = make([]T, len(c.Series))
	}
	series := u.series[:len(c.Series)]
	for i, coefficient := range c.Series {
		series[i] = T(c.Scale * coefficient)
	}
	if u.asm == nil {
		coast(c, series, next, run.slices(), movesMoments)
		return
	}
	n := run.hi - run.lo
	args := &u.coast
	args.w = address(run.W())
	args.next = address(next[:n])
	if c.Moments > 0 {
		args.m = address(run.state.M[run.lo:run.hi])
		args.series = unsafe.Pointer(&series[0])
	}
	if c.Moments > 1 {
		args.v = address(run.state.V[run.lo:run.hi])
	}
	args.terms = len(series)
	args.bytes = n * sizeOf[T]()
	args.movesMoments = movesMoments
	args.keep = c.Keep
	args.beta1 = c.Beta1
	args.beta2 = c.Beta2
	args.centre = c.Centre
	u.asm.coast[c.Moments](args)
}

// coast is the portable kernel.
func coast[T Float](c *Coast, series, next []T, s State[T], movesMoments bool) {
	for i, w := range s.W {
		next[i] = T(c.Keep) * w
		switch c.Moments {
		case 1:
			next[i] -= s.M[i] * series[0]
		case 2:
			u := T(c.Centre) / (T(math.Sqrt(float64(s.V[i]))) + T(c.Centre))
			var f T
			for n := len(series) - 1; n >= 0; n-- {
				f = (f + series[n]) * u
			}
			next[i] -= s.M[i] * f
		}
		if movesMoments && c.Moments > 0 {
			s.M[i] *= T(c.Beta1)
		}
		if movesMoments && c.Moments > 1 {
			s.V[i] *= T(c.Beta2)
		}
	}
}
