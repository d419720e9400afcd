package shard

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// join gives each text column one list of words, and closes the gaps between chunks.
func join(env *input.Env, f *frame.Frame, chunks []PlacedChunk, tallies []chunkTally) error {
	codes := make([]map[string]int, len(f.Columns))
	for j := range f.Columns {
		if c := &f.Columns[j]; c.Kind == literal.Text {
			codes[j] = joinWords(c, j, tallies)
		}
	}
	err := frame.Do(env, len(chunks), func(i int, _ *frame.Worker) error {
		recodeChunk(f, codes, chunks[i].First, &tallies[i])
		return nil
	})
	if err != nil {
		return err
	}
	return CloseGaps(env, f, chunks, func(i int) int { return tallies[i].Rows })
}

// joinWords gives column j the words of all the chunks, and returns each spelling's place among them.
func joinWords(c *frame.Column, j int, tallies []chunkTally) map[string]int {
	var spellings []string
	codes := map[string]int{}
	for _, t := range tallies {
		column := t.Columns[j]
		if column == nil {
			continue
		}
		c.TooMany = c.TooMany || column.TooMany
		for _, word := range column.Dictionary {
			if _, seen := codes[word]; !seen {
				codes[word] = frame.OtherWord
				spellings = append(spellings, word)
			}
		}
	}
	if c.TooMany {
		return nil
	}
	words := literal.DistinctWords(spellings)
	if len(words) > c.MostWords() {
		c.TooMany = true
		return nil
	}
	c.Words = words
	for i, code := range literal.NewLookup(words).All(spellings) {
		codes[spellings[i]] = code
	}
	return codes
}

// A recoding takes a column's cells from the places in a chunk's dictionary to those among the column's words.
type recoding struct {
	column  int
	codes   []int
	tooMany bool // so no word is kept
}

func recodeChunk(f *frame.Frame, codes []map[string]int, first int, t *chunkTally) {
	var recodings []recoding
	for j, column := range t.Columns {
		if f.Columns[j].Kind != literal.Text {
			continue
		}
		r := recoding{column: j, codes: make([]int, len(column.Dictionary)), tooMany: f.Columns[j].TooMany}
		for i, word := range column.Dictionary {
			r.codes[i] = codes[j][word]
		}
		recodings = append(recodings, r)
	}
	const tileRows = 128 // which stay in the cache from column to column
	table := &f.Tables[0]
	for lo := first; lo < first+t.Rows; lo += tileRows {
		tile := table.RowBytes(lo, min(lo+tileRows, first+t.Rows))
		for _, r := range recodings {
			if table.Element == simd.Float32 {
				r.apply(simd.As[float32](tile), table.Stride)
			} else {
				r.apply(simd.As[float64](tile), table.Stride)
			}
		}
	}
}

// apply recodes the column in some rows, which lie a stride apart.
func (r *recoding) apply[T simd.Float](rows []T, stride int) {
	for at := r.column; at < len(rows); at += stride {
		if r.tooMany {
			rows[at] = frame.OtherWord
		} else if rows[at] >= 0 {
			rows[at] = T(r.codes[int(rows[at])])
		}
	}
}
