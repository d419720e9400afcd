package sampler

import "math/bits"

// Mix is a hash of two numbers, with SplitMix64's finaliser.
func Mix(a, b uint64) uint64 {
	x := a*0xd1342543de82ef95 + (b+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

type scrambler struct {
	keys        [4]uint64
	mask, shift uint64
}

func newScrambler(n int, key uint64) scrambler {
	width := uint64(max(bits.Len(uint(n-1)), 4))
	s := scrambler{mask: 1<<width - 1, shift: (width + 1) / 2}
	for i := range s.keys {
		s.keys[i] = bits.RotateLeft64(key, 16*i)
	}
	return s
}

// scramble takes the listed places through the bijection.
// It relists those that then hold n or more, and returns how many.
func (s *scrambler) scramble(run []int, listed []uint8, n int) (left int) {
	mask, shift := s.mask, s.shift&63
	round := func(x, key uint64) uint64 {
		x = (x + key) * 0x9e3779b97f4a7c15 & mask
		return x ^ x>>shift
	}
	for _, k := range listed {
		i := int(round(round(round(round(uint64(run[k]), s.keys[0]), s.keys[1]), s.keys[2]), s.keys[3]))
		run[k], listed[left] = i, k
		left += int(uint(n-1-i) >> 63)
	}
	return left
}

// permuteRun is how many values [permute] works on together.
const permuteRun = 128

// permute takes each value through a random permutation of [0, n), chosen by key. It applies a bijection of the next
// power of two until a result is in range. A run goes through each turn together, so that multiplications overlap
// and no branch depends on one.
func permute(values []int, n int, key uint64) {
	var outside [permuteRun]uint8
	for s := newScrambler(n, key); len(values) > 0; {
		run := values[:min(len(values), len(outside))]
		for k := range run {
			outside[k] = uint8(k)
		}
		for pending := len(run); pending > 0; {
			pending = s.scramble(run, outside[:pending], n)
		}
		values = values[len(run):]
	}
}
