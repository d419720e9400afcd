package chess

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A KingMap gives the bucket for each square of a side's own king, as that side sees the board, from a1 to h8.
// A mirrored map has only files a to d: a side whose king is beyond them sees the files reversed.
type KingMap []int

const mirroredSquares = 32

// UsualKingMap returns the mirrored map in which each square is a bucket.
func UsualKingMap() (m KingMap) {
	for square := range mirroredSquares {
		m = append(m, square)
	}
	return m
}

// ParseKingMap reads numbers between spaces, commas or brackets. A comment starts with # or //.
func ParseKingMap(text string) (m KingMap, err error) {
	isGap := func(r rune) bool { return strings.ContainsRune(" \t\r,;[]{}\ufeff", r) }
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		line, _, _ = strings.Cut(line, "//")
		for word := range strings.FieldsFuncSeq(line, isGap) {
			bucket, err := strconv.Atoi(word)
			if err != nil {
				return nil, fmt.Errorf("line %d: %.40q is not the number of a bucket", i+1, word)
			}
			m = append(m, bucket)
		}
	}
	return m, m.Validate()
}

// Validate reports what is wrong with the map.
func (m KingMap) Validate() error {
	switch {
	case len(m) != mirroredSquares && len(m) != 64:
		return fmt.Errorf("a map of king buckets has 32 numbers, for files a to d, or 64, not %d", len(m))
	case slices.Min(m) < 0 || slices.Max(m) >= KingBuckets:
		return fmt.Errorf("king buckets are numbered from 0 to at most %d", KingBuckets-1)
	case m.Buckets() < 2:
		return errors.New("a map has at least 2 king buckets; for none, use --features plain")
	}
	return nil
}

// Buckets returns their number.
func (m KingMap) Buckets() int { return slices.Max(m) + 1 }

// Mirrored reports whether the map has only files a to d.
func (m KingMap) Mirrored() bool { return len(m) == mirroredSquares }

// Bucket returns that of a king on a square, as its side sees the board, and whether the side reverses the files.
func (m KingMap) Bucket(square int) (bucket int, reversed bool) {
	if !m.Mirrored() {
		return m[square], false
	}
	file := square % 8
	return m[square/8*4+min(file, 7-file)], file >= 4
}

// Apply replaces the position's note of each king's square by the square that has the same bucket and mirroring in
// the usual map. So every device decodes positions in one way, and none needs the map. A nil map is the usual one.
// It is the last thing that is done to a position, and it is done once.
func (m KingMap) Apply(p *Position) {
	if m == nil {
		return
	}
	for side := range 2 {
		bucket, reversed := m.Bucket(p.KingSquare(side) ^ 56*side)
		square := bucket/4*8 + bucket%4
		if reversed {
			square ^= 7
		}
		p[kingsAt+side] = byte(square ^ 56*side)
	}
}
