package simd

import "math"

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

// Coast writes the state's weights after the updates to next, which may be the old ones.
// It changes the moments only if it is told to.
func (u *Unit[T]) Coast(c *Coast, next []T, state State[T], movesMoments bool) {
	u.series = u.series[:0]
	for _, coefficient := range c.Series {
		u.series = append(u.series, T(c.Scale*coefficient))
	}
	if u.asm == nil {
		coast(c, u.series, next, state, movesMoments)
		return
	}
	n := len(state.W)
	args := &u.coast
	args.w = address(state.W)
	args.next = address(next[:n])
	if c.Moments > 0 {
		args.m = address(state.M[:n])
		args.series = address(u.series[:1])
	}
	if c.Moments > 1 {
		args.v = address(state.V[:n])
	}
	args.terms = len(u.series)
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
