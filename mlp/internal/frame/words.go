package frame

import (
	"fmt"
	"math"
	"strconv"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// IsPadded reports whether a number has a leading zero, as a code may.
func IsPadded(number string) bool { return len(number) > 1 && number[0] == '0' && number[1]-'0' < 10 }

// IsLong reports whether a word is a number that a float32 may not hold.
func IsLong(word string) bool {
	x, ok := literal.NumberFormat{}.Parse([]byte(word))
	return ok && math.Abs(x) >= literal.ExactInFloat32
}

// FormatStored spells a number with no more digits than the type that it is stored in needs.
func FormatStored(x float64, element simd.Element) string {
	if element == simd.Float32 && literal.NotWhole(x) {
		x = Shortest(x)
	}
	return literal.FormatNumber(x)
}

// Shortest returns the shortest decimal that a float32 stands for.
func Shortest(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', -1, 32), 64)
	return x
}

// IsWidened reports whether a word is a float32 fraction with more digits than it needs, such as 0.10000000149011612.
func IsWidened(word string) bool {
	x, ok := (literal.NumberFormat{}).Parse([]byte(word))
	return ok && literal.NotWhole(x) && x == float64(float32(x)) && x != Shortest(x)
}

// The most distinct values of a text column: of one that may become an embedding, and of any other, such as the classes.
const (
	MaxEmbeddedWords = 1 << 17
	MaxWords         = 1 << 14
)

// MostWords returns how many distinct values the column may have.
func (c *Column) MostWords() int {
	if c.Embeddable {
		return MaxEmbeddedWords
	}
	return MaxWords
}

// OtherWord is the code of a word that is not kept.
const OtherWord = -1

// FewWords is the most different values that are surely categories.
const FewWords = 10

// Guess sets the column's kind from its cells in the first rows.
func (c *Column) Guess(cells []string, format literal.NumberFormat) {
	words, digits := 0, 0
	lowest, highest := math.Inf(1), math.Inf(-1)
	for _, cell := range cells {
		if x, ok := format.Parse([]byte(cell)); ok {
			digits++
			lowest, highest = min(lowest, x), max(highest, x)
			c.Fractions = c.Fractions || literal.NotWhole(x)
			c.Padded = c.Padded || IsPadded(cell)
		} else if !literal.IsMissing(cell, literal.Numbers) {
			words++
		}
	}
	if words > 0 && words >= digits {
		c.Kind = literal.Text
	}
	c.Wide = highest > lowest && schema.NeedsFloat64(highest, highest-lowest)
}

// A BlurError says that a column's labels did not keep their digits as numbers.
type BlurError struct {
	Source, Name string
	Column       int
}

func (e BlurError) Error() string {
	return fmt.Sprintf("%s: the column %q has whole numbers too long to tell apart in this format; "+
		"save them as CSV or Parquet", e.Source, e.Name)
}

// Blurs reports whether one of the column's numbers may have been rounded to fit a table.
func (c *Column) Blurs(element simd.Element, x float64) bool {
	limit := float64(literal.ExactInFloat64)
	if element == simd.Float32 {
		limit = literal.ExactInFloat32
	}
	return !c.Lossless && math.Abs(x) >= limit
}
