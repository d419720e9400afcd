package literal

import (
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A Kind is what a column holds.
type Kind int

// The kinds.
const (
	Numbers Kind = iota
	Text
	Skipped
)

// Fold returns a name without what its spellings differ in: case, outer spaces and Unicode forms.
func Fold(name string) string { return strings.ToLower(strings.TrimSpace(norm.NFKC.String(name))) }

// KindOf returns the kind of a field, which is [Skipped] for a missing value.
func KindOf(field string, format NumberFormat) Kind {
	if _, ok := format.Parse([]byte(field)); ok {
		return Numbers
	} else if IsMissing(field, Numbers) {
		return Skipped
	}
	return Text
}

// IsMissing reports whether a word usually stands for a missing value in a column of some kind.
func IsMissing(word string, kind Kind) bool {
	word = Fold(word)
	return slices.Contains(usuallyMissing, word) || (kind == Numbers && slices.Contains(missingNumbers, word))
}

// These words are folded. The second list could be categories.
var (
	usuallyMissing = []string{"", "na", "n/a", "#n/a", "<na>", "nan", "null", `\n`, "?"}
	missingNumbers = []string{"none", "nat"}
)

// MissingAmongNumbers lists the usual words for a missing number or time, in lower case.
func MissingAmongNumbers() []string { return slices.Concat(usuallyMissing, missingNumbers) }

// MissingWords are the user's words for a missing value. The zero value has the usual ones.
type MissingWords struct {
	Given   bool
	words   []string  // folded
	Numbers []float64 // those of the words that are numbers
}

// NewMissingWords returns those in a list, or the usual ones for nil.
func NewMissingWords(words []string) MissingWords {
	m := MissingWords{Given: words != nil}
	for _, word := range words {
		m.words = append(m.words, Fold(word))
		if x, ok := (NumberFormat{}).Parse([]byte(word)); ok {
			m.Numbers = append(m.Numbers, x)
		}
	}
	return m
}

// Has reports whether a word is a missing value. Among numbers the usual words always are.
func (m *MissingWords) Has(word string, kind Kind) bool {
	if m.Given && (word == "" || slices.Contains(m.words, Fold(word))) {
		return true
	}
	return (!m.Given || kind == Numbers) && IsMissing(word, kind)
}
