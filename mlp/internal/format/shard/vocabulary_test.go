package shard

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/mlp/internal/literal"
)

// Words of every length that differ in one byte show whether a key leaves any out.
func TestAVocabularyFindsJustWhatWasAdded(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		base := rapid.SliceOfN(rapid.Byte(), 2*shortBytes, 2*shortBytes).Draw(r, "base")
		v := newVocabulary(literal.NumberFormat{})
		added := map[string]*meaning{}
		for length := range len(base) {
			for changed := range length + 1 {
				word := append([]byte{}, base...)
				word[changed]++
				word = word[:length]
				if found := v.find(word).meaning; found != added[string(word)] {
					r.Fatalf("%q is taken for %+v", word, found)
				}
				added[string(word)] = &meaning{content: string(word)}
				v.add(word, added[string(word)])
			}
		}
		for word, want := range added {
			if v.find([]byte(word)).meaning != want {
				r.Fatalf("%q is lost", word)
			}
		}
	})
}
