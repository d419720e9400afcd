package chess

import "math/bits"

// A set of squares is 64 bits, from a1 to h8.

// A step is some files to the right, and some ranks up.
type step struct{ files, ranks int }

// A line is the squares from which a piece on an empty board slides along one rank, file or diagonal.
type line struct{ below, above uint64 }

var (
	pawnAttacks = [2][64]uint64{
		White: reach(1, step{-1, 1}, step{1, 1}),
		Black: reach(1, step{-1, -1}, step{1, -1}),
	}
	knightAttacks = reach(1, bothWays(step{1, 2}, step{2, 1}, step{-1, 2}, step{-2, 1})...)
	kingAttacks   = reach(1, bothWays(step{1, 0}, step{1, 1}, step{0, 1}, step{-1, 1})...)
	diagonals     = [2][64]line{linesAlong(step{1, 1}), linesAlong(step{-1, 1})}
	straights     = [2][64]line{linesAlong(step{1, 0}), linesAlong(step{0, 1})}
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
	lowest := uint64(1) << (bits.Len64(l.below&occupied|1) - 1)
	blockers := l.above & occupied
	return l.below&-lowest | l.above&(blockers^(blockers-1))
}

// attacks returns the squares that a piece attacks from a square.
func attacks(piece, square int, occupied uint64) uint64 {
	square &= 63
	switch piece % Kinds {
	case Pawn:
		return pawnAttacks[piece/Kinds][square]
	case Knight:
		return knightAttacks[square]
	case Bishop:
		return diagonals[0][square].attacks(occupied) | diagonals[1][square].attacks(occupied)
	case Rook:
		return straights[0][square].attacks(occupied) | straights[1][square].attacks(occupied)
	case Queen:
		return attacks(Bishop, square, occupied) | attacks(Rook, square, occupied)
	}
	return kingAttacks[square]
}

// InCheck reports whether the side to move is.
func (p *Position) InCheck() bool { return p.attacked(p.KingSquare(p.Mover()), 1-p.Mover()) }

// attacked reports whether a side attacks a square.
func (p *Position) attacked(square, by int) bool {
	occupied := p.Occupied()
	inSight := (attacks(Queen, square, occupied) | knightAttacks[square]) & occupied
	for ; inSight != 0; inSight &= inSight - 1 {
		from := bits.TrailingZeros64(inSight)
		piece := p.At(from)
		if piece/Kinds == by && attacks(piece, from, occupied)>>square&1 != 0 {
			return true
		}
	}
	return false
}
