package simd

// lion returns the sign of a blend of the moment and the gradient.
func lion[T Float](step *Step, s *State[T], i int, g T) T {
	difference := g - s.M[i]
	blend := s.M[i] + T(1-step.Beta1)*difference
	s.M[i] += T(1-step.Beta2) * difference
	switch {
	case blend > 0:
		return 1
	case blend < 0:
		return -1
	}
	return blend // which is 0 or NaN
}
