package data

import (
	"fmt"
	"math"
	"regexp"
	"slices"
)

var totalsLabel = regexp.MustCompile(`^(grand |sub)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt\pL*|all)\b`)

// footerRows is the most rows that are taken for a table's footer: its totals, and such rows as means or a source.
const footerRows = 4

// A totalsRow is where a shard has a row of its columns' sums. The lines from Start to End are not data.
type totalsRow struct{ Chunk, Line, Start, End int }

// omitTotals marks each shard's first row or footer if it holds the sums of the other rows,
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
		return f.findTotals(shards[k], chunks, tallies), nil
	})
	for _, row := range totals {
		if row.Line == 0 {
			continue
		}
		c := &chunks[row.Chunk]
		c.omitted = span{start: row.Start, end: row.End}
		found = true
		others := ""
		if row.End-row.Start > 1 {
			others = fmt.Sprintf(" with the rest of %ss %d to %d", c.shard.unit, row.Start, row.End-1)
		}
		l.warnf("%s, %s %d holds the columns' sums, and is left out%s", c.shard.source, c.shard.unit, row.Line, others)
	}
	return found, err
}

// findTotals searches the shard that has these chunks. Its result is zero if the shard has no totals.
func (f *frame) findTotals(shard []int, chunks []placedChunk, tallies []chunkTally) totalsRow {
	var rows []span
	for _, i := range shard {
		rows = append(rows, span{start: chunks[i].first, end: chunks[i].first + tallies[i].Rows})
	}
	first, last := shard[0], shard[len(shard)-1]
	tally := &tallies[last]
	lineOf := func(row int) int { return tally.LastLines[(row-chunks[last].first)%footerRows] }
	end := rows[len(rows)-1].end
	body := slices.Clone(rows)
	for start := end - 1; start >= end-min(footerRows, tally.Rows); start-- {
		body[len(body)-1].end = start
		for row := start; row < end; row++ {
			labelled := f.hasTotalsLabel(row, body[len(body)-1], tally)
			if (labelled || start == end-1) && f.holdsTotals(row, body, labelled) {
				return totalsRow{Chunk: last, Line: lineOf(row), Start: lineOf(start), End: lineOf(end-1) + 1}
			}
		}
	}
	top, line := rows[0].start, tallies[first].FirstLine
	rows[0].start++
	if f.holdsTotals(top, rows, f.hasTotalsLabel(top, rows[0], &tallies[first])) {
		return totalsRow{Chunk: first, Line: line, Start: line, End: line + 1}
	}
	return totalsRow{}
}

// hasTotalsLabel reports whether a row of a chunk has a word such as Total, which the chunk's other rows lack.
func (f *frame) hasTotalsLabel(row int, others span, tally *chunkTally) bool {
	isLabel := func(word string) bool { return totalsLabel.MatchString(fold(word)) }
	for j, t := range tally.Columns {
		x := f.tables[0].At(row, j)
		switch f.columns[j].kind {
		case text:
			if x >= 0 && int(x) < len(t.Dictionary) && isLabel(t.Dictionary[int(x)]) && !f.hasValue(others, j, x) {
				return true
			}
		case numbers:
			if x == otherWord && t.Words > 0 && slices.ContainsFunc(t.Sample, isLabel) {
				return true
			}
		}
	}
	return false
}

func (f *frame) hasValue(rows span, j int, x float64) bool {
	for i := rows.start; i < rows.end; i++ {
		if f.tables[0].At(i, j) == x {
			return true
		}
	}
	return false
}

// holdsTotals reports whether a row has the sums of some others. Beside a label, one sum is enough.
func (f *frame) holdsTotals(row int, others []span, labelled bool) bool {
	const manyTerms = 20
	filled, sums, mostTerms := 0, 0, 0
	for j := range f.columns {
		total := f.tables[0].At(row, j)
		if f.columns[j].kind != numbers || math.IsNaN(total) {
			continue
		}
		filled++
		// Without a label a sum must exceed each of its terms, so the search ends at once for almost any other row.
		limit := math.Abs(total)
		if labelled && total != 0 {
			limit = math.Inf(1)
		}
		if terms := f.termsOfSum(total, limit, j, others); terms > 1 {
			sums++
			mostTerms = max(mostTerms, terms)
		}
	}
	if labelled {
		return sums > 0
	}
	return (mostTerms >= manyTerms && 2*sums >= filled) || (mostTerms > 3 && sums > 1)
}

// termsOfSum returns how many of the rows' cells in column j, apart from zeros, add up to a total.
// It returns 0 if they do not, or if one is as large as the limit.
func (f *frame) termsOfSum(total, limit float64, j int, rows []span) (terms int) {
	sum := 0.0
	for _, s := range rows {
		for i := s.start; i < s.end; i++ {
			x := f.tables[0].At(i, j)
			if x == 0 || math.IsNaN(x) {
				continue
			}
			if math.Abs(x) >= limit {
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
