package data

import (
	"math"
	"regexp"
	"slices"
)

var totalsLabel = regexp.MustCompile(`^(grand |sub)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt\pL*|all)\b`)

// A totalsRow is where a shard has a row of its columns' sums.
type totalsRow struct{ Chunk, Line int }

// omitTotals marks the first or last row of each shard if it holds the sums of the others,
// and reports whether any does.
func (l *loader) omitTotals(f *frame, chunks []placedChunk, tallies []chunkTally) (found bool, err error) {
	var shards [][]int // each one's chunks that have rows
	for i := range chunks {
		if tallies[i].Rows == 0 {
			continue
		}
		if n := len(shards); n == 0 || chunks[shards[n-1][0]].shard != chunks[i].shard {
			shards = append(shards, nil)
		}
		shards[len(shards)-1] = append(shards[len(shards)-1], i)
	}
	totals, err := each(l, len(shards), func(k int, _ *worker) (totalsRow, error) {
		var rows []span
		for _, i := range shards[k] {
			rows = append(rows, span{start: chunks[i].first, end: chunks[i].first + tallies[i].Rows})
		}
		first, last := shards[k][0], shards[k][len(rows)-1]
		if f.holdsTotals(rows[len(rows)-1].end-1, rows, &tallies[last]) {
			return totalsRow{last, tallies[last].LastLine}, nil
		}
		if f.holdsTotals(rows[0].start, rows, &tallies[first]) {
			return totalsRow{first, tallies[first].FirstLine}, nil
		}
		return totalsRow{}, nil
	})
	for _, row := range totals {
		if row.Line > 0 {
			c := &chunks[row.Chunk]
			c.omitted = row.Line
			found = true
			l.warnf("%s, %s %d holds the columns' sums, and is left out", c.shard.source, c.shard.unit, row.Line)
		}
	}
	return found, err
}

// holdsTotals reports whether a row has the sums of the others. Beside a label, one sum is enough.
func (f *frame) holdsTotals(row int, rows []span, tally *chunkTally) bool {
	const manyTerms = 20
	filled, sums, mostTerms := 0, 0, 0
	labelled := false
	for j := range f.columns {
		c, t, x := &f.columns[j], tally.Columns[j], f.tables[0].At(row, j)
		switch {
		case c.kind == text && x >= 0 && t != nil && int(x) < len(t.Dictionary):
			labelled = labelled || totalsLabel.MatchString(fold(t.Dictionary[int(x)]))
		case c.kind != numbers:
		case x == otherWord && t != nil && t.Words > 0:
			labelled = labelled || slices.ContainsFunc(t.Sample, func(word string) bool {
				return totalsLabel.MatchString(fold(word))
			})
		case !math.IsNaN(x):
			filled++
			if terms := f.termsOfSum(row, j, rows); terms > 1 {
				sums++
				mostTerms = max(mostTerms, terms)
			}
		}
	}
	if labelled {
		return sums > 0
	}
	return (mostTerms >= manyTerms && 2*sums >= filled) || (mostTerms > 3 && sums > 1)
}

// termsOfSum returns how many other cells of column j, apart from zeros, add up to a row's.
// It returns 0 if they do not.
// A sum must also exceed each of its terms, so the search ends at once for almost any other row.
func (f *frame) termsOfSum(row, j int, rows []span) (terms int) {
	table := &f.tables[0]
	total, sum := table.At(row, j), 0.0
	if math.IsNaN(total) || total == 0 {
		return 0
	}
	for _, s := range rows {
		for i := s.start; i < s.end; i++ {
			x := table.At(i, j)
			if i == row || x == 0 || math.IsNaN(x) {
				continue
			}
			if math.Abs(x) >= math.Abs(total) {
				return 0
			}
			sum += x
			terms++
		}
	}
	const rounding = 1e-3 // a spreadsheet may show fewer digits than it adds
	if math.Abs(sum-total) > rounding*math.Abs(total) {
		return 0
	}
	return terms
}
