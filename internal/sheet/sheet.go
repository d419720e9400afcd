// Package sheet keeps text as text in files that a spreadsheet may open.
package sheet

import (
	"strconv"
	"strings"
)

// Inert puts an apostrophe before text that a spreadsheet would run as a formula. A number or a lone sign is none.
func Inert(text string) string {
	looksLikeFormula := len(text) > 1 && strings.ContainsRune("=+-@\t\r", rune(text[0]))
	if _, err := strconv.ParseFloat(text, 64); err != nil && looksLikeFormula {
		return "'" + text
	}
	return text
}
