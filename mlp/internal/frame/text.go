package frame

import (
	"slices"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// appendDecoded appends a cell as UTF-8. Cells are decoded singly, so that numbers cost nothing.
func appendDecoded(dst, cell []byte) []byte {
	if !utf8.Valid(cell) {
		// The library disregards a last character that may be incomplete.
		encoding, _, _ := charset.DetermineEncoding(append(slices.Clip(cell), '\n'), "text/csv")
		cell, _ = encoding.NewDecoder().Bytes(cell) // a decoder replaces what it cannot read
	}
	return append(dst, cell...)
}

// Decode returns a cell as UTF-8.
func Decode(cell []byte) string {
	var short [64]byte
	return string(appendDecoded(short[:0], cell))
}
