// Package chess is all that convoy knows of the game: positions, their scores, and a network's view of them.
package chess

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// A Position is the occupied squares as 64 bits, from a1 to h8; half a byte for the piece
// on each; the side to move; and the kings' squares. White is 0. A piece is 6·side + its place in "pnbrqk".
type Position [32]byte

const piecesAt, sideAt, kingsAt = 8, 24, 25

// The inputs of a network: a piece on a square, in each of the buckets if it has them.
const (
	Features    = 12 * 64
	KingBuckets = 32
	MostPieces  = 32
)

const letters = "PNBRQKpnbrqk"

// A symbol is what a character of a FEN's board stands for. Each field but the piece is a count.
type symbol struct{ piece, pieces, squares, slashes uint8 }

var symbols = func() (all [256]symbol) {
	for piece, letter := range letters {
		all[letter] = symbol{piece: uint8(piece), pieces: 1, squares: 1}
	}
	for empty := uint8(1); empty <= 8; empty++ {
		all['0'+empty].squares = empty
	}
	all['/'].slashes = 1
	return all
}()

// readBoard writes the piece on each occupied square. Its branches do not depend on where the pieces are.
func readBoard(board *[64]byte, placement []byte) (occupied uint64, err error) {
	var passed, rankEnd, misplaced uint // passed counts squares from a8
	for _, c := range placement {
		s := &symbols[c]
		if s.squares|s.slashes == 0 {
			return 0, fmt.Errorf("%q is not a piece", c)
		}
		square := (passed ^ 56) & 63
		board[square] = s.piece
		occupied |= uint64(s.pieces) << square
		passed += uint(s.squares)
		rankEnd += 8 * uint(s.slashes)
		misplaced |= (passed ^ rankEnd) & -uint(s.slashes)
	}
	if misplaced != 0 || passed != 64 || rankEnd != 56 {
		return 0, errBoard
	}
	return occupied, nil
}

// Parse reads the first two fields of a FEN: the board and the side to move.
func (p *Position) Parse(fen []byte) error {
	placement, rest, _ := bytes.Cut(bytes.TrimSpace(fen), []byte(" "))
	side, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	var board [64]byte
	occupied, err := readBoard(&board, placement)
	if err != nil {
		return err
	}
	if len(side) != 1 || (side[0]|0x20 != 'w' && side[0]|0x20 != 'b') {
		return errors.New("w or b must follow the board, for the side to move")
	}
	var pieces PieceList
	for i, rest := 0, occupied; rest != 0; i, rest = i+1, rest&(rest-1) {
		pieces.Add(i, int(board[bits.TrailingZeros64(rest)]))
	}
	if side[0]|0x20 == 'b' {
		return p.Set(occupied, &pieces, Black)
	}
	return p.Set(occupied, &pieces, White)
}

// Ply returns the half-moves that were played before the position, by its FEN's sixth field, or else -1.
func (p *Position) Ply(fen []byte) int {
	if bytes.Count(fen, []byte(" ")) != 5 {
		return -1
	}
	return p.PlyOfMove(fen[bytes.LastIndexByte(fen, ' ')+1:])
}

// PlyOfMove is [Position.Ply] for the number of the move alone.
func (p *Position) PlyOfMove(number []byte) int {
	move, err := strconv.ParseUint(string(number), 10, 16)
	if err != nil {
		return -1
	}
	return 2*max(int(move)-1, 0) + p.Mover()
}

var errBoard = errors.New("the board is not 8 ranks of 8 squares")

// FENPattern matches a FEN of four fields or six.
const FENPattern = `(?:[1-8A-Za-z]+/){7}[1-8A-Za-z]+ +[wb] +[-KQkqA-Ha-h]+ +(?:-|[a-h][1-8])(?: +\d+ +\d+)?`

// LooksLikeFEN reports whether text was meant as a position.
func LooksLikeFEN(text string) bool {
	return strings.Count(text, "/") >= 5 && !strings.Contains(text, "//")
}

// Pieces returns their number, kings included.
func (p *Position) Pieces() int { return bits.OnesCount64(p.Occupied()) }

// worth has the usual values of the pieces, in pawns for White.
var worth = [16]int{1, 3, 3, 5, 9, 0, -1, -3, -3, -5, -9, 0}

// InputWorth returns the centipawns that an input's piece is usually worth to the side that sees it.
func InputWorth(input int) int { return 100 * worth[input%Features/64] }

// Material returns White's lead in pawns.
func (p *Position) Material() (lead int) {
	for i := range p.Pieces() {
		lead += worth[p[piecesAt+i/2]>>(i%2*4)&15]
	}
	return lead
}

// Variant returns which of n heads the position uses.
func (p *Position) Variant(n int) int { return (p.Pieces() - 1) * n / MostPieces }

// ForWhite returns 1 if White is to move, and else -1.
func (p *Position) ForWhite() float64 { return float64(1 - 2*int(p[sideAt])) }

// Inputs writes each piece's input as the side to move sees it, and then as the other side does. A side
// sees its own pieces as White's, moving up the board. With buckets, it also sees its king on files a to d.
func (p *Position) Inputs(dst []int32, buckets bool) {
	// An input is that of White's view, with bits of the square flipped
	// and a base added that depends on the piece's side.
	var flips [2]int32
	var bases [2][2]int32
	for view := range 2 {
		side := int32(p[sideAt]) ^ int32(view)
		flips[view] = 56 * side
		if buckets {
			king := int32(p[kingsAt+side]) ^ flips[view]
			flips[view] ^= 7 * (king >> 2 & 1)
			king = int32(p[kingsAt+side]) ^ flips[view]
			bucket := king>>3*4 + king&3
			bases[view] = [2]int32{bucket * Features, bucket * Features}
		}
		bases[view][0] += side * Features / 2
		bases[view][1] -= side * Features / 2
	}
	occupied := p.Occupied()
	mover, other := dst[:len(dst)/2], dst[len(dst)/2:]
	for i := range mover {
		piece, square := int32(p[piecesAt+i>>1&15]>>(i&1*4)&15), int32(bits.TrailingZeros64(occupied))
		side := (piece + 2) >> 3 & 1
		mover[i], other[i] = bases[0][side]+piece<<6+(square^flips[0]), bases[1][side]+piece<<6+(square^flips[1])
		occupied &= occupied - 1
	}
}
