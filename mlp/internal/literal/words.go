package literal

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// KeyOf is the same for spellings of one value: 1, +1 and 1.0, or Male and MALE. Other numbers keep their digits,
// as 3.1 and 3.10 may be two versions, and a single letter keeps its case, as a and A may be two classes.
func KeyOf(word string) string {
	word = norm.NFKC.String(word)
	if digits, ok := wholeDigits(word); ok {
		return digits
	}
	if utf8.RuneCountInString(word) == 1 {
		return word
	}
	return strings.ToLower(word)
}

// wholeDigits returns a whole number without any plus sign or fraction of zeros.
func wholeDigits(word string) (string, bool) {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(word, "+"), ".")
	digits := strings.TrimPrefix(whole, "-")
	if digits == "" || strings.Trim(digits, "0123456789") != "" || strings.Trim(fraction, "0") != "" {
		return "", false
	}
	if digits == "0" {
		return digits, true
	}
	return whole, true
}

// valueOf is the same for words of equal value, such as 2.5 and 2.50, 7 and 007, or 1 and true.
// It is empty for a word that has none.
func valueOf(word string) string {
	x, ok := NumberFormat{}.Parse([]byte(word))
	if !ok {
		x, ok = TruthValue(word)
	}
	if !ok {
		return ""
	}
	if digits, isWhole := wholeDigits(word); isWhole && math.Abs(x) >= ExactInFloat64 {
		return strings.TrimLeft(digits, "0")
	}
	return FormatNumber(x)
}

// Whole numbers below these are held exactly.
const (
	ExactInFloat32 = 1 << 24
	ExactInFloat64 = 1 << 53
)

// FormatNumber spells a number in the fewest digits, and a whole one without an exponent.
func FormatNumber(x float64) string {
	if x == float64(int64(x)) {
		return strconv.FormatInt(int64(x), 10)
	}
	return strconv.FormatFloat(x, 'g', -1, 64)
}

// DistinctWords returns the first spelling of each value: numbers in order, and then words.
func DistinctWords(words []string) []string {
	type value struct {
		word, key string
		kind      Kind
		number    float64
	}
	var values []value
	seen := map[string]bool{}
	for _, word := range words {
		if key := KeyOf(word); !seen[key] {
			v := value{word: word, key: key, kind: Text}
			if x, ok := (NumberFormat{}).Parse([]byte(key)); ok {
				v.kind, v.number = Numbers, x
			}
			seen[key], values = true, append(values, v)
		}
	}
	slices.SortFunc(values, func(a, b value) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.number, b.number), cmp.Compare(a.key, b.key))
	})
	distinct := make([]string, len(values))
	for i, v := range values {
		distinct[i] = v.word
	}
	return distinct
}

// A Lookup finds a word in a list, in any of its spellings.
type Lookup struct {
	places map[string]int // by key
	values map[string]int // by value; -1 if several words have it
}

// NewLookup returns the lookup of a list.
func NewLookup(words []string) *Lookup {
	l := &Lookup{places: make(map[string]int, len(words)), values: map[string]int{}}
	for i, word := range words {
		l.places[KeyOf(word)] = i
		value := valueOf(word)
		if _, taken := l.values[value]; taken {
			l.values[value] = -1
		} else if value != "" {
			l.values[value] = i
		}
	}
	return l
}

// Find returns the word's place, or else that of the only word of equal value, or -1.
func (l *Lookup) Find(word string) int {
	for _, key := range [...]string{KeyOf(word), strings.ToLower(word), strings.ToUpper(word)} {
		if i, found := l.places[key]; found {
			return i
		}
	}
	if i, found := l.values[valueOf(word)]; found {
		return i
	}
	return -1
}

// All is [Lookup.Find] for each word.
func (l *Lookup) All(words []string) []int {
	places := make([]int, len(words))
	for i, word := range words {
		places[i] = l.Find(word)
	}
	return places
}
