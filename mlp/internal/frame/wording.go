package frame

import (
	"fmt"
	"strings"
)

// Plural spells a number of things, such as "1 row" or "2 rows".
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Abridged quotes the first few items for a message, and counts the rest.
func Abridged(items []string) string {
	const shown = 12
	var quoted []string
	for _, item := range items[:min(shown, len(items))] {
		quoted = append(quoted, fmt.Sprintf("%.40q", item))
	}
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(items)-shown)
	}
	return strings.Join(quoted, ", ")
}

// Count returns how many items pass a test.
func Count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}
