package main

// A tally is a sum in several registers that take turns, so that a short loop does not wait for each addition.
type tally struct {
	t    *target
	sums [3]vector
}

func (t *target) newTally() tally { return tally{t, [...]vector{t.zero(), t.zero(), t.zero()}} }

// add has emit add to the register whose turn it is. The moves that follow cost no time, since cores only rename.
func (s tally) add(emit func(into vector)) {
	latest := s.t.load(s.sums[0])
	emit(latest)
	s.t.VMOVAPS(s.sums[1], s.sums[0])
	s.t.VMOVAPS(s.sums[2], s.sums[1])
	s.t.VMOVAPS(latest, s.sums[2])
}

// total leaves the sum of all lanes in each.
func (s tally) total() vector {
	t := s.t
	return t.fold(t.add(t.add(s.sums[0], s.sums[1]), s.sums[2]), t.add)
}
