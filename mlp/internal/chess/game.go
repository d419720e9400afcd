package chess

import (
	"bytes"
	"errors"
	"math/bits"
)

// A Move goes between two squares. A king castles by moving onto its own rook.
type Move struct {
	From, To  int
	Promotion int // the kind that a pawn becomes on the last rank
}

// Captures reports whether a move of the side to move takes a piece.
func (p *Position) Captures(m Move) bool {
	if p.Occupied()>>m.To&1 != 0 {
		return sideOf(p.At(m.To)) != p.Mover()
	}
	isPawn := p.Occupied()>>m.From&1 != 0 && kindOf(p.At(m.From)) == Pawn
	return isPawn && m.From%8 != m.To%8
}

// CapturesAsWritten is [Position.Captures] for the first move in a text, which may be written as e4d5 or as exd5.
func (p *Position) CapturesAsWritten(moves []byte) bool {
	move, _, _ := bytes.Cut(moves, []byte(" "))
	if len(move) < 4 {
		return false
	}
	from, hasFrom := parseSquare(move)
	to, hasTo := parseSquare(move[2:])
	if hasFrom && hasTo {
		return p.Captures(Move{From: from, To: to})
	}
	return bytes.IndexByte(move, 'x') >= 0
}

func parseSquare(text []byte) (square int, ok bool) {
	file, rank := text[0]-'a', text[1]-'1'
	return int(8*rank + file), file < 8 && rank < 8
}

// A Game is a position with what else decides its moves.
type Game struct {
	Position
	sides   [2]uint64 // the squares of each side's pieces
	rooks   uint64    // the squares of the rooks that may still castle
	passant uint64    // the square on which a pawn can be taken in passing, if there is one
}

// Start begins a game from the position that it has been given.
// The sets are of the rooks that may castle, and of the pawn that can be taken in passing.
func (g *Game) Start(rooks, passedPawn uint64) {
	g.sides = [2]uint64{}
	for rest := g.Occupied(); rest != 0; rest &= rest - 1 {
		g.sides[sideOf(g.At(bits.TrailingZeros64(rest)))] |= rest & -rest
	}
	g.rooks = rooks
	fifthRank := uint64(0xff) << (32 - 8*g.Mover())
	g.passant = g.ahead(passedPawn&fifthRank&g.sides[1-g.Mover()]) &^ g.Occupied()
}

// ahead moves a set of pawns one rank up the board, as the side to move sees it.
func (g *Game) ahead(set uint64) uint64 {
	const innerRanks = 1<<56 - 1<<8
	return bits.RotateLeft64(set&innerRanks, 8-16*g.Mover())
}

// rankOf returns a square's rank from 0, as the side to move sees it.
func (g *Game) rankOf(square int) int { return square>>3 ^ 7*g.Mover() }

// Own returns the squares of the side to move.
func (g *Game) Own() uint64 { return g.sides[g.Mover()] }

// Targets returns where a piece of the side to move can go if checks are disregarded, and apart from those,
// the rooks that it has the right to castle with.
func (g *Game) Targets(from int) (targets, rooks uint64) {
	piece, occupied := g.At(from), g.Occupied()
	targets = openAttacks[piece][from&63] & inSight(from, occupied) &^ g.Own()
	switch kindOf(piece) {
	case King:
		rooks = g.rooks & g.Own()
	case Pawn:
		pushes := g.ahead(1<<(from&63)) &^ occupied
		if g.rankOf(from) == 1 {
			pushes |= g.ahead(pushes) &^ occupied
		}
		targets = targets&(occupied|g.passant) | pushes
	}
	return targets, rooks
}

// Promotes reports whether the piece on a square is a pawn one move from the last rank.
func (g *Game) Promotes(from int) bool { return g.rankOf(from) == 6 && kindOf(g.At(from)) == Pawn }

// Play makes a move that [Game.Targets] has given.
func (g *Game) Play(m Move) error {
	mover, piece := g.Mover(), g.At(m.From)
	kind, target := kindOf(piece), uint64(1)<<(m.To&63)
	if kind == Pawn && g.rankOf(m.To) == 7 {
		piece += m.Promotion
	}
	if kind == King {
		g.rooks &^= g.Own()
	}
	castles := target&g.Own() != 0
	g.remove(mover, m.From)
	switch {
	case castles:
		if err := g.castle(m); err != nil {
			return err
		}
	case m.To == g.KingSquare(1-mover):
		return errors.New("a move takes the king")
	case target&g.Occupied() != 0:
		g.remove(1-mover, m.To)
	case kind == Pawn && target&g.passant != 0:
		g.remove(1-mover, m.To^8)
	}
	if !castles {
		g.add(m.To, piece)
	}
	g.Position[sideAt] ^= 1
	g.passant = 0
	if kind == Pawn && m.From^m.To == 16 && g.canTakeInPassing(m.To) {
		g.passant = 1 << (m.To ^ 8)
	}
	return nil
}

func (g *Game) remove(side, square int) {
	g.take(square)
	g.sides[side] &^= 1 << (square & 63)
	g.rooks &^= 1 << (square & 63)
}

func (g *Game) add(square, piece int) {
	g.put(square, piece)
	g.sides[g.Mover()] |= 1 << (square & 63)
	if kindOf(piece) == King {
		g.Position[kingsAt+g.Mover()] = byte(square)
	}
}

// castle goes on from where the king has been lifted.
func (g *Game) castle(m Move) error {
	mover := g.Mover()
	king, rook := 56*mover+6, 56*mover+5
	if m.To < m.From {
		king, rook = 56*mover+2, 56*mover+3
	}
	g.remove(mover, m.To)
	if g.Occupied()&(1<<king|1<<rook) != 0 {
		return errors.New("a king castles onto a piece")
	}
	g.add(king, Kinds*mover+King)
	g.add(rook, Kinds*mover+Rook)
	return nil
}

// canTakeInPassing reports whether the side to move can take a pawn that has just moved two ranks,
// and not be left in check.
func (g *Game) canTakeInPassing(square int) bool {
	mover, target := g.Mover(), square^8
	for takers := openAttacks[Kinds*(1-mover)+Pawn][target] & g.Own(); takers != 0; takers &= takers - 1 {
		from, after := bits.TrailingZeros64(takers), g.Position
		if kindOf(after.At(from)) != Pawn {
			continue
		}
		after.take(from)
		after.take(square)
		after.put(target, Kinds*mover+Pawn)
		if !after.InCheck() {
			return true
		}
	}
	return false
}
