package chessfile

import (
	"encoding/binary"

	"github.com/convoy/convoy/internal/sampler"
)

// A Filter says which positions to skip. Its choice depends on nothing but the position and its record.
type Filter struct {
	Checks   bool    // those in which the side to move is in check
	Captures bool    // those whose move takes a piece
	Plies    int     // those of a game's first so many half-moves
	Share    float64 // of the others, by the seed
	Seed     uint64

	unscored bool // those that their file marks as not to be trained on
}

func (f *Filter) skipsAny() bool { return f.Checks || f.Captures || f.Plies > 0 || f.Share > 0 }

func (f *Filter) keeps(e *entry) bool {
	switch {
	case f.Captures && e.captures, f.unscored && e.unscored:
		return false
	case e.ply >= 0 && e.ply < f.Plies:
		return false
	case f.Share > 0 && f.draw(e) < f.Share:
		return false
	}
	return !f.Checks || !e.InCheck()
}

// draw returns a number from 0 to below 1 that looks random.
func (f *Filter) draw(e *entry) float64 {
	hash := f.Seed
	for at := 0; at < len(e.Position); at += 8 {
		hash = sampler.Mix(hash, binary.LittleEndian.Uint64(e.Position[at:]))
	}
	return float64(hash>>11) / (1 << 53)
}
