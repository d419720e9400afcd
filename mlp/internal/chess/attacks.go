package chess

import (
	"math/bits"
	"slices"
)

// A set of squares is 64 bits, from a1 to h8.

// A step is some files to the right, and some ranks up.
type step struct{ files, ranks int }

// A line is the squares from which a piece on an empty board slides along one rank, file or diagonal.
type line struct{ below, above uint64 }

var (
	// openAttacks has the squares that each piece attacks from each square of an empty board.
	openAttacks = func() (all [16][64]uint64) {
		straight, diagonal := bothWays(step{1, 0}, step{0, 1}), bothWays(step{1, 1}, step{-1, 1})
		for side, forward := range []int{White: 1, Black: -1} {
			own := all[Kinds*side:]
			own[Pawn] = reach(1, step{-1, forward}, step{1, forward})
			own[Knight] = reach(1, bothWays(step{1, 2}, step{2, 1}, step{-1, 2}, step{-2, 1})...)
			own[Bishop] = reach(7, diagonal...)
			own[Rook] = reach(7, straight...)
			own[Queen] = reach(7, slices.Concat(straight, diagonal)...)
			own[King] = reach(1, slices.Concat(straight, diagonal)...)
		}
		return all
	}()
	ranks, files      = linesAlong(step{1, 0}), linesAlong(step{0, 1})
	rising, declining = linesAlong(step{1, 1}), linesAlong(step{-1, 1})
)

func bothWays(steps ...step) (all []step) {
	for _, s := range steps {
		all = append(all, s, step{-s.files, -s.ranks})
	}
	return all
}

// reach returns, for each square, where any one of the steps leads if it is taken up to so many times.
func reach(times int, steps ...step) (sets [64]uint64) {
	for square := range sets {
		for _, s := range steps {
			for n := 1; n <= times; n++ {
				file, rank := square%8+n*s.files, square/8+n*s.ranks
				if min(file, rank) >= 0 && max(file, rank) < 8 {
					sets[square] |= 1 << (8*rank + file)
				}
			}
		}
	}
	return sets
}

func linesAlong(up step) (lines [64]line) {
	for square, set := range reach(7, bothWays(up)...) {
		lower := uint64(1)<<square - 1
		lines[square] = line{below: set & lower, above: set &^ lower}
	}
	return lines
}

// attacks returns the line's squares as far as the nearest occupied one each way.
func (l *line) attacks(occupied uint64) uint64 {
	lowest := uint64(1) << ((bits.Len64(l.below&occupied|1) - 1) & 63)
	blockers := l.above & occupied
	return l.below&-lowest | l.above&(blockers^(blockers-1))
}

// inSight returns the squares that a queen or a knight attacks from a square.
func inSight(square int, occupied uint64) uint64 {
	square &= 63
	straight := ranks[square].attacks(occupied) | files[square].attacks(occupied)
	diagonal := rising[square].attacks(occupied) | declining[square].attacks(occupied)
	return straight | diagonal | openAttacks[Knight][square]
}

// InCheck reports whether the side to move is.
func (p *Position) InCheck() bool { return p.attacked(p.KingSquare(p.Mover()), 1-p.Mover()) }

// attacked reports whether a side attacks a square.
func (p *Position) attacked(square, by int) bool {
	for seen := inSight(square, p.Occupied()) & p.Occupied(); seen != 0; seen &= seen - 1 {
		from := bits.TrailingZeros64(seen)
		piece := p.At(from)
		if openAttacks[piece][from]>>square&1 != 0 && sideOf(piece) == by {
			return true
		}
	}
	return false
}
