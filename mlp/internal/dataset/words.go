package dataset

import (
	"math"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// isPadded reports whether a number has a leading zero, as a code may.
func isPadded(number string) bool { return len(number) > 1 && number[0] == '0' && number[1]-'0' < 10 }

// isLong reports whether a word is a number that a float32 may not hold.
func isLong(word string) bool {
	x, ok := literal.NumberFormat{}.Parse([]byte(word))
	return ok && math.Abs(x) >= literal.ExactInFloat32
}

// formatStored spells a number with no more digits than the type that it is stored in needs.
func formatStored(x float64, element simd.Element) string {
	if element == simd.Float32 && literal.NotWhole(x) {
		x = shortest(x)
	}
	return literal.FormatNumber(x)
}

// shortest returns the shortest decimal that a float32 stands for.
func shortest(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', -1, 32), 64)
	return x
}

// isWidened reports whether a word is a float32 fraction with more digits than it needs, such as 0.10000000149011612.
func isWidened(word string) bool {
	x, ok := (literal.NumberFormat{}).Parse([]byte(word))
	return ok && literal.NotWhole(x) && x == float64(float32(x)) && x != shortest(x)
}

// distinctValues are the spellings that a process has met in a column.
// Their limit stops a column of identifiers from filling memory.
type distinctValues struct {
	lock       sync.Mutex
	spellings  map[string]bool
	overflowed atomic.Bool
}

// add reports whether there are still few enough.
func (c *distinctValues) add(words []string) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.spellings == nil {
		c.spellings = map[string]bool{}
	}
	for _, word := range words {
		c.spellings[word] = true
		if len(c.spellings) > maxSpellings {
			c.overflowed.Store(true)
			return false
		}
	}
	return true
}
