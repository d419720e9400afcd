package chess

import (
	"encoding/binary"
	"errors"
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

// sideOf and kindOf divide a piece by Kinds, faster than a division does.
func sideOf(piece int) int { return (piece + 2) >> 3 & 1 }
func kindOf(piece int) int { return piece - Kinds*sideOf(piece) }

var (
	errPieces = fmt.Errorf("a position has one king of each side, and up to %d pieces", MostPieces)
	// ErrNoKind is the error of a piece whose number is not one of the twelve.
	ErrNoKind = errors.New("a piece is of no kind")
)

// A PieceList has four bits for each piece of a position, from a1 to h8, low bits first.
type PieceList [2]uint64

// Add puts a piece in the list's place of that number, which is empty.
func (l *PieceList) Add(place, piece int) { l[place>>4&1] |= uint64(piece) << (place & 15 * 4) }

// EachPiece has the lowest of each piece's four bits.
const EachPiece = 0x1111_1111_1111_1111

// matches returns the lowest bit of each place in half a list that has a piece.
func matches(pieces, piece uint64) uint64 {
	differences := pieces ^ piece*EachPiece
	differences |= differences >> 2
	return ^(differences | differences>>1) & EachPiece
}

// findOnly returns the place of a piece in the halves of a list, and whether just one place has it.
func findOnly(low, high, piece uint64) (place int, found bool) {
	both := matches(low, piece) | matches(high, piece)<<1
	bit := bits.TrailingZeros64(both)
	return bit>>2 | bit&1<<4, both != 0 && both&(both-1) == 0
}

// Set makes the position from the occupied squares and the pieces on them.
func (p *Position) Set(occupied uint64, pieces *PieceList, mover int) error {
	count := uint(bits.OnesCount64(occupied))
	low := pieces[0] & (1<<(4*count) - 1)
	high := pieces[1] & (1<<(4*(max(count, 16)-16)) - 1)
	if (low&(low>>1)|high&(high>>1))&(4*EachPiece) != 0 { // a number from 12 up
		return ErrNoKind
	}
	white, hasWhite := findOnly(low, high, King)
	black, hasBlack := findOnly(low, high, Kinds+King)
	if count > MostPieces || !hasWhite || !hasBlack {
		return errPieces
	}
	p.setList(occupied, low, high)
	rest := mover | NthSquare(occupied, white)<<8 | NthSquare(occupied, black)<<16
	binary.LittleEndian.PutUint64(p[sideAt:], uint64(rest))
	return nil
}

// nthBits has, for each byte, the places of its bits that are set.
var nthBits = func() (places [256][8]uint8) {
	for set := range places {
		for n, rest := 0, uint8(set); rest != 0; n, rest = n+1, rest&(rest-1) {
			places[set][n] = uint8(bits.TrailingZeros8(rest))
		}
	}
	return places
}()

// NthSquare returns a set's square of a number from 0, which is less than the set's size. It does not branch.
func NthSquare(set uint64, n int) int {
	const eachRank = 0x0101_0101_0101_0101
	counts := set - set>>1&(0x55*eachRank)
	counts = counts&(0x33*eachRank) + counts>>2&(0x33*eachRank)
	counts = (counts + counts>>4) & (0x0f * eachRank)
	totals := counts * eachRank // each byte counts the squares up to its rank's end
	passed := (uint64(n|0x80)*eachRank - totals) >> 7 & eachRank
	first := passed * eachRank >> 56 * 8 & 63 // square of the rank
	return int(first) + int(nthBits[uint8(set>>first)][(uint8(n)-uint8(totals<<8>>first))&7])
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
