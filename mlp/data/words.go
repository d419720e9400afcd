package data

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/convoy/convoy/internal/simd"
)

// keyOf is the same for spellings of one value: 1, +1 and 1.0, or Male and MALE. Other numbers keep their digits,
// as 3.1 and 3.10 may be two versions, and a single letter keeps its case, as a and A may be two classes.
func keyOf(word string) string {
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
	x, ok := numberFormat{}.parse([]byte(word))
	if !ok {
		x, ok = truthValue(word)
	}
	if !ok {
		return ""
	}
	if digits, isWhole := wholeDigits(word); isWhole && math.Abs(x) >= exactInFloat64 {
		return strings.TrimLeft(digits, "0")
	}
	return formatNumber(x)
}

// Whole numbers below these are held exactly.
const exactInFloat32, exactInFloat64 = 1 << 24, 1 << 53

// isPadded reports whether a number has a leading zero, as a code may.
func isPadded(number string) bool { return len(number) > 1 && number[0] == '0' && number[1]-'0' < 10 }

// isLong reports whether a word is a number that a float32 may not hold.
func isLong(word string) bool {
	x, ok := numberFormat{}.parse([]byte(word))
	return ok && math.Abs(x) >= exactInFloat32
}

func formatNumber(x float64) string {
	if x == float64(int64(x)) {
		return strconv.FormatInt(int64(x), 10)
	}
	return strconv.FormatFloat(x, 'g', -1, 64)
}

// formatStored spells a number with no more digits than the type that it is stored in needs.
func formatStored(x float64, element simd.Element) string {
	if element == simd.Float32 && notWhole(x) {
		x = shortest(x)
	}
	return formatNumber(x)
}

// shortest returns the shortest decimal that a float32 stands for.
func shortest(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', -1, 32), 64)
	return x
}

// isWidened reports whether a word is a float32 fraction with more digits than it needs, such as 0.10000000149011612.
func isWidened(word string) bool {
	x, ok := (numberFormat{}).parse([]byte(word))
	return ok && notWhole(x) && x == float64(float32(x)) && x != shortest(x)
}

// distinctWords returns the first spelling of each value: numbers in order, and then words.
func distinctWords(words []string) []string {
	type value struct {
		word, key string
		kind      kind
		number    float64
	}
	var values []value
	seen := map[string]bool{}
	for _, word := range words {
		if key := keyOf(word); !seen[key] {
			v := value{word: word, key: key, kind: text}
			if x, ok := (numberFormat{}).parse([]byte(key)); ok {
				v.kind, v.number = numbers, x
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

// A census is the spellings that a process has met in a column. It stops a column of identifiers from filling memory.
type census struct {
	lock       sync.Mutex
	spellings  map[string]bool
	overflowed atomic.Bool
}

// add reports whether there are still few enough.
func (c *census) add(words []string) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.spellings == nil {
		c.spellings = map[string]bool{}
	}
	for _, word := range words {
		if c.spellings[word] = true; len(c.spellings) > maxSpellings {
			c.overflowed.Store(true)
			return false
		}
	}
	return true
}

// A lookup finds a word in a list, in any of its spellings.
type lookup struct {
	places map[string]int // by key
	values map[string]int // by value; -1 if several words have it
}

func newLookup(words []string) *lookup {
	l := &lookup{places: make(map[string]int, len(words)), values: map[string]int{}}
	for i, word := range words {
		l.places[keyOf(word)] = i
		value := valueOf(word)
		if _, taken := l.values[value]; taken {
			l.values[value] = -1
		} else if value != "" {
			l.values[value] = i
		}
	}
	return l
}

// find returns the word's place, or else that of the only word of equal value, or -1.
func (l *lookup) find(word string) int {
	for _, key := range [...]string{keyOf(word), strings.ToLower(word), strings.ToUpper(word)} {
		if i, found := l.places[key]; found {
			return i
		}
	}
	if i, found := l.values[valueOf(word)]; found {
		return i
	}
	return -1
}

func (l *lookup) all(words []string) []int {
	places := make([]int, len(words))
	for i, word := range words {
		places[i] = l.find(word)
	}
	return places
}
