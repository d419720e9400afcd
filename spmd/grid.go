package spmd

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/convoy/convoy/internal/call"
)

// A Grid is a team whose ranks have Cartesian coordinates, in row-major order: the last one changes fastest.
type Grid struct {
	*Team
	axes []Axis
}

// An Axis is one dimension of a [Grid].
type Axis struct {
	Len      int  // the number of ranks along it, or 0 to have one chosen
	Periodic bool // its last rank is next to its first
}

// Grid arranges the team's ranks, which keep their numbers, along some axes.
// Lengths that are 0 are made as equal as their prime factors allow, longest first. It is collective.
func (t *Team) Grid(axes ...Axis) *Grid {
	g := &Grid{Team: t, axes: slices.Clone(axes)}
	rest, fits := t.Size(), true
	var open []int
	for i, axis := range axes {
		switch {
		case axis.Len == 0:
			open = append(open, i)
		case axis.Len > 0 && rest%axis.Len == 0:
			rest /= axis.Len
		default:
			fits = false
		}
	}
	if !fits || (len(open) == 0 && rest > 1) {
		panic(fmt.Sprintf("spmd: a grid of %+v cannot hold a team of %d", axes, t.Size()))
	}
	for i, length := range factorEvenly(rest, len(open)) {
		g.axes[open[i]].Len = length
	}
	c := call.New(call.Grid)
	t.link.Begin(c)
	own := crc32.ChecksumIEEE(fmt.Append(nil, g.axes))
	if exchangeValue(t, c, own)[0] != own {
		t.Fail(fmt.Errorf("ranks disagree: the axes of Grid, %+v, differ from the first rank's", g.axes))
	}
	return g
}

// factorEvenly returns descending factors of n. It gives each prime, from the largest, to the smallest factor.
func factorEvenly(n, count int) []int {
	var primes []int
	for prime := 2; n > 1; prime++ {
		for ; n%prime == 0; n /= prime {
			primes = append(primes, prime)
		}
	}
	factors := slices.Repeat([]int{1}, count)
	for _, prime := range slices.Backward(primes) {
		factors[0] *= prime
		slices.Sort(factors)
	}
	slices.Reverse(factors)
	return factors
}

// Axes returns the axes, with all their lengths. Do not change them.
func (g *Grid) Axes() []Axis { return g.axes }

// Coordinates returns a rank's place along each axis.
func (g *Grid) Coordinates(rank int) []int {
	g.checkRank(rank)
	coordinates := make([]int, len(g.axes))
	for i, axis := range slices.Backward(g.axes) {
		coordinates[i] = rank % axis.Len
		rank /= axis.Len
	}
	return coordinates
}

// RankAt returns the rank at some coordinates. They wrap around a periodic axis, and give [NoRank] past another's ends.
func (g *Grid) RankAt(coordinates ...int) int {
	if len(coordinates) != len(g.axes) {
		panic(fmt.Sprintf("spmd: %d coordinates in a grid of %d axes", len(coordinates), len(g.axes)))
	}
	rank := 0
	for i, axis := range g.axes {
		at, inside := axis.place(coordinates[i])
		if !inside {
			return NoRank
		}
		rank = rank*axis.Len + at
	}
	return rank
}

func (a Axis) place(coordinate int) (at int, inside bool) {
	at = (coordinate%a.Len + a.Len) % a.Len
	return at, a.Periodic || at == coordinate
}

// Neighbour returns the rank that lies some steps from the caller along an axis, or [NoRank].
func (g *Grid) Neighbour(axis, steps int) int {
	g.checkAxis(axis)
	stride := 1
	for _, later := range g.axes[axis+1:] {
		stride *= later.Len
	}
	here := g.rank / stride % g.axes[axis].Len
	there, inside := g.axes[axis].place(here + steps)
	if !inside {
		return NoRank
	}
	return g.rank + (there-here)*stride
}

// Along returns the grid of the ranks whose coordinates differ from the caller's only on the listed axes,
// such as its row or its column. It is a [Team.Split], and collective.
func (g *Grid) Along(axes ...int) *Grid {
	corner := g.Coordinates(g.rank)
	var kept []Axis
	for _, axis := range slices.Compact(slices.Sorted(slices.Values(axes))) {
		g.checkAxis(axis)
		corner[axis] = 0
		kept = append(kept, g.axes[axis])
	}
	return g.Split(g.RankAt(corner...), 0).Grid(kept...)
}

func (g *Grid) checkAxis(axis int) {
	if uint(axis) >= uint(len(g.axes)) {
		panic(fmt.Sprintf("spmd: there is no axis %d in a grid of %d", axis, len(g.axes)))
	}
}
