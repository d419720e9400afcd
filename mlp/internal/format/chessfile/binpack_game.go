package chessfile

import (
	"encoding/binary"
	"errors"
	"math/bits"

	"github.com/convoy/convoy/mlp/internal/chess"
)

// A game of a binpack is a stem, which is its first position, and then a move and a score for each later one.
// The stem's numbers are big-endian. Scores and results are for the side to move.
//
//	bytes  0 to 7   the occupied squares
//	       8 to 23  four bits for the piece on each, low bits first: twice its kind, plus 1 for Black; or a code below
//	      24 to 25  the move: 2 bits for its sort, 6 for each square, and 2 for a promotion's kind from the knight on
//	      26 to 27  the score, folded
//	      28 to 29  2 bits for the result, folded, and 14 for the ply
//	      30 to 31  the plies since a capture or a pawn's move
//	      32 to 33  the number of later positions
//
// The rest is bits, high ones first, padded to a whole byte. A move is which of the mover's pieces makes it, and then
// which of that piece's moves it is, each in as few bits as its choices need. A score is its difference from the last
// score negated, folded, in groups of a bit that says whether more follow and 4 bits, the lowest group first.
// Folding numbers 0, -1, 1, -2 and so on from 0.
const stemBytes = 34

// The codes of pieces that say more.
const (
	passedPawn        = 12 // it has just moved two ranks, and can be taken in passing
	whiteCastlingRook = 13
	blackCastlingRook = 14
	blackKingToMove   = 15
)

var (
	errEnough = errors.New("no more positions are wanted")
	errShort  = errors.New("the file ends within it")
	errStem   = errors.New("its first record has a result, a count or unused bits that cannot be")
	errMove   = errors.New("it has a move that cannot be made")
)

// A packedGame is one that is being decoded, at some position.
type packedGame struct {
	chess.Game
	move        chess.Move
	score       int16
	result, ply int
	left        int // positions after this one
	bitsRead    int
}

// decodeGame visits the positions of the game that content starts with, and returns its size.
func decodeGame(content []byte, r *reading) (size int, err error) {
	var g packedGame
	if err := g.decodeStem(content); err != nil {
		return 0, err
	}
	g.bitsRead = 8 * stemBytes
	e, points := &r.entry, pointsOfScores()
	for {
		e.Position = g.Position
		e.score = points[uint16(g.score)]
		e.unscored = g.score == noScore
		e.result = float64(g.result+1) / 2
		e.ply = g.ply
		e.captures = r.findsCaptures && g.Captures(g.move)
		if !r.visitDecoded() {
			return 0, errEnough
		}
		if g.left == 0 {
			return (g.bitsRead + 7) / 8, nil
		}
		if err := g.advance(content); err != nil {
			return 0, err
		}
	}
}

func unfold(folded uint16) int16 { return int16(folded>>1) ^ -int16(folded&1) }

func (g *packedGame) decodeStem(content []byte) error {
	if len(content) < stemBytes {
		return errShort
	}
	field := func(at int) uint16 { return binary.BigEndian.Uint16(content[at:]) }
	if field(28)>>14 > 2 || field(30) > 255 {
		return errStem
	}
	if err := g.decodeBoard(binary.BigEndian.Uint64(content), (*[16]byte)(content[8:])); err != nil {
		return err
	}
	move := int(field(24))
	g.move = chess.Move{From: move >> 8 & 63, To: move >> 2 & 63, Promotion: chess.Knight + move&3}
	g.score = unfold(field(26))
	g.result = int(unfold(field(28) >> 14))
	g.ply = int(field(28) & (1<<14 - 1))
	g.left = int(field(32))
	if g.left == 0 { // the move is not made, and need not be one
		return nil
	}
	if g.Own()>>g.move.From&1 == 0 {
		return errMove
	}
	targets, rooks := g.Targets(g.move.From)
	if (targets|rooks)>>g.move.To&1 == 0 {
		return errMove
	}
	return nil
}

func (g *packedGame) decodeBoard(occupied uint64, codes *[16]byte) error {
	var pieces chess.PieceList
	var rooks, passed uint64
	mover, rest := chess.White, occupied
	for i := range chess.MostPieces {
		code, square := int(codes[i/2]>>(i%2*4)&15), rest&-rest
		rest ^= square
		if square == 0 && code != 0 {
			return errStem
		}
		side, kind := code&1, code>>1
		switch code {
		case passedPawn:
			passed = square
			side, kind = bits.TrailingZeros64(square)/32, chess.Pawn
		case whiteCastlingRook, blackCastlingRook:
			rooks |= square
			side, kind = code-whiteCastlingRook, chess.Rook
		case blackKingToMove:
			mover = chess.Black
			side, kind = chess.Black, chess.King
		}
		pieces.Add(i, chess.Kinds*side+kind)
	}
	if err := g.Set(occupied, &pieces, mover); err != nil {
		return err
	}
	g.Start(rooks, passed)
	return nil
}

// advance makes the move, and decodes the next position's move and score.
func (g *packedGame) advance(content []byte) error {
	if err := g.Play(g.move); err != nil {
		return err
	}
	window := windowAt(content, g.bitsRead)
	isMove := g.decodeMove(&window)
	g.score = unfold(window.groups()) - g.score
	g.result = -g.result
	g.ply++
	g.left--
	g.bitsRead += window.taken
	switch {
	case g.bitsRead > 8*len(content):
		return errShort
	case !isMove:
		return errMove
	}
	return nil
}

func (g *packedGame) decodeMove(window *bitWindow) (isMove bool) {
	piece, isPiece := window.choice(bits.OnesCount64(g.Own()))
	if !isPiece {
		return false
	}
	from := chess.NthSquare(g.Own(), piece)
	targets, rooks := g.Targets(from)
	steps := bits.OnesCount64(targets)
	g.move.From = from
	if g.Promotes(from) {
		choice, isMove := window.choice(4 * steps)
		g.move.To = chess.NthSquare(targets, choice/4)
		g.move.Promotion = chess.Knight + choice%4
		return isMove
	}
	choice, isMove := window.choice(steps + bits.OnesCount64(rooks))
	if choice >= steps {
		targets, choice = rooks, choice-steps
	}
	g.move.To = chess.NthSquare(targets, choice)
	return isMove
}

// A bitWindow holds at least 57 bits from some place on, which are more than a move and a score take.
type bitWindow struct {
	bits  uint64
	taken int
}

// windowAt gives zeros after the end of the content.
func windowAt(content []byte, bit int) bitWindow {
	rest := content[bit>>3:]
	if len(rest) < 8 {
		var padded [8]byte
		copy(padded[:], rest)
		rest = padded[:]
	}
	return bitWindow{bits: binary.BigEndian.Uint64(rest) << (bit & 7)}
}

// choice takes a number that was written for a choice among so many, and reports whether it is one of them.
func (w *bitWindow) choice(among int) (int, bool) {
	width := bits.Len(uint(max(among, 1) - 1))
	choice := int(w.bits >> 32 << (width & 31) >> 32)
	w.bits <<= width & 31
	w.taken += width
	return choice, choice < among
}

// groups takes a number of up to four groups, which is the last thing in a window.
func (w *bitWindow) groups() uint16 {
	const moreFollow = 1<<63 | 1<<58 | 1<<53
	n := bits.LeadingZeros64(^w.bits&moreFollow|1<<48)/5 + 1
	w.taken += 5 * n
	all := w.bits>>59&0xf | w.bits>>50&0xf0 | w.bits>>41&0xf00 | w.bits>>32&0xf000
	return uint16(all & (1<<(4*n&31) - 1))
}
