package data

import "slices"

// isMissing reports whether a word usually stands for a missing value in a column of some kind.
func isMissing(word string, kind kind) bool {
	switch fold(word) {
	case "", "na", "n/a", "#n/a", "<na>", "nan", "null", `\n`, "?":
		return true
	case "none", "nat":
		return kind == numbers
	}
	return false
}

// missingWords are the user's words for a missing value. The zero value has the usual ones.
type missingWords struct {
	given   bool
	words   []string  // folded
	numbers []float64 // those of the words that are numbers
}

func newMissingWords(words []string) missingWords {
	m := missingWords{given: words != nil}
	for _, word := range words {
		m.words = append(m.words, fold(word))
		if x, ok := (numberFormat{}).parse([]byte(word)); ok {
			m.numbers = append(m.numbers, x)
		}
	}
	return m
}

// has reports whether a word is a missing value. Among numbers the usual words always are.
func (m *missingWords) has(word string, kind kind) bool {
	if m.given && (word == "" || slices.Contains(m.words, fold(word))) {
		return true
	}
	return (!m.given || kind == numbers) && isMissing(word, kind)
}
