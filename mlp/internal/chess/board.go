package chess

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

// The kinds of piece. Black's pieces are these plus Kinds.
const (
	Pawn = iota
	Knight
	Bishop
	Rook
	Queen
	King
	Kinds
)

// The sides.
const (
	White = iota
	Black
)

var errPieces = fmt.Errorf("a position has one king of each side, and up to %d pieces", MostPieces)

// Set makes the position from the occupied squares and the pieces on them, from a1 to h8.
func (p *Position) Set(occupied uint64, pieces *[MostPieces]byte, mover int) error {
	if bits.OnesCount64(occupied) > MostPieces {
		return errPieces
	}
	*p = Position{sideAt: byte(mover)}
	binary.LittleEndian.PutUint64(p[:], occupied)
	var kings [2]int
	for i := 0; occupied != 0; i, occupied = i+1, occupied&(occupied-1) {
		piece := pieces[i%MostPieces]
		p[piecesAt+i%MostPieces/2] |= piece << (i % 2 * 4)
		switch {
		case piece >= 2*Kinds:
			return fmt.Errorf("the piece on %s is of no kind", SquareName(bits.TrailingZeros64(occupied)))
		case piece == King || piece == Kinds+King:
			kings[piece/Kinds]++
			p[kingsAt+piece/Kinds] = byte(bits.TrailingZeros64(occupied))
		}
	}
	if kings != [2]int{1, 1} {
		return errPieces
	}
	return nil
}

// SquareName returns a name such as e4.
func SquareName(square int) string { return string([]byte{byte('a' + square%8), byte('1' + square/8)}) }

// Occupied returns the set of the squares that have a piece.
func (p *Position) Occupied() uint64 { return binary.LittleEndian.Uint64(p[:]) }

// Mover returns the side to move.
func (p *Position) Mover() int { return int(p[sideAt] & 1) }

// KingSquare returns where a side's king stands, until [KingMap.Apply] is called.
func (p *Position) KingSquare(side int) int { return int(p[kingsAt+side] & 63) }

// piecesBefore returns the place of a square's piece in the position's list.
func (p *Position) piecesBefore(square int) uint {
	return uint(bits.OnesCount64(p.Occupied()&(1<<(square&63)-1))) % MostPieces
}

// At returns the piece on a square that is occupied.
func (p *Position) At(square int) int {
	i := p.piecesBefore(square)
	return int(p[piecesAt+i/2] >> (i % 2 * 4) & 15)
}

// The list of pieces is one number of 128 bits. To take or put a piece, the part above its place is shifted.

// list returns the halves of that number, and masks of what comes before a square's place in each.
func (p *Position) list(square int) (low, high, lowBefore, highBefore uint64) {
	place := 4 * p.piecesBefore(square)
	low = binary.LittleEndian.Uint64(p[piecesAt:])
	high = binary.LittleEndian.Uint64(p[piecesAt+8:])
	return low, high, 1<<place - 1, 1<<(max(place, 64)-64) - 1
}

func (p *Position) setList(occupied, low, high uint64) {
	binary.LittleEndian.PutUint64(p[:], occupied)
	binary.LittleEndian.PutUint64(p[piecesAt:], low)
	binary.LittleEndian.PutUint64(p[piecesAt+8:], high)
}

// take empties a square that is occupied.
func (p *Position) take(square int) {
	low, high, lowBefore, highBefore := p.list(square)
	low = low&lowBefore | (low>>4|high<<60)&^lowBefore
	high = high&highBefore | high>>4&^highBefore
	p.setList(p.Occupied()&^(1<<(square&63)), low, high)
}

// put fills a square that is empty, in a position that has room.
func (p *Position) put(square, piece int) {
	low, high, lowBefore, highBefore := p.list(square)
	place := 4 * p.piecesBefore(square)
	lowAfter, highAfter := low&^lowBefore, high&^highBefore
	low = low&lowBefore | lowAfter<<4 | uint64(piece)<<place
	high = high&highBefore | highAfter<<4 | lowAfter>>60 | uint64(piece)<<(place-64) // which is 0 below 64
	p.setList(p.Occupied()|1<<(square&63), low, high)
	if piece == King || piece == Kinds+King {
		p[kingsAt+piece/Kinds] = byte(square)
	}
}

// AppendFEN appends the fields of a FEN that a position holds: the board and the side to move.
func (p *Position) AppendFEN(text []byte) []byte {
	for rank := 7; rank >= 0; rank-- {
		for square := 8 * rank; square < 8*rank+8; square++ {
			switch {
			case p.Occupied()>>square&1 != 0:
				text = append(text, letters[p.At(square)])
			case square%8 > 0 && p.Occupied()>>(square-1)&1 == 0:
				text[len(text)-1]++
			default:
				text = append(text, '1')
			}
		}
		text = append(text, '/')
	}
	return append(text[:len(text)-1], ' ', "wb"[p.Mover()])
}
