package shard

import (
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

var totalsLabel = regexp.MustCompile(`^(grand |sub)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt\pL*|all)\b`)

// footerRows is the most rows that are taken for a table's footer: its totals, and such rows as means or a source.
const footerRows = 4

// A totalsRow is where a shard has a row of its columns' sums. The lines from Start to End are not data.
type totalsRow struct{ Chunk, Line, Start, End int }

// omitTotals marks each shard's first row or footer if it holds the sums of the other rows,
// and reports whether any does.
func omitTotals(env *input.Env, f *frame.Frame, chunks []PlacedChunk, tallies []chunkTally) (found bool, err error) {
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
	totals, err := frame.Each(env, len(shards), func(k int, _ *frame.Worker) (totalsRow, error) {
		return findTotals(f, shards[k], chunks, tallies), nil
	})
	for _, row := range totals {
		if row.Line == 0 {
			continue
		}
		c := &chunks[row.Chunk]
		c.omitted = sampler.Span{Start: row.Start, End: row.End}
		found = true
		others := ""
		if row.End-row.Start > 1 {
			others = fmt.Sprintf(" with the rest of %ss %d to %d", c.shard.Unit, row.Start, row.End-1)
		}
		env.Warnf("%s, %s %d holds the columns' sums, and is left out%s",
			c.shard.Source, c.shard.Unit, row.Line, others)
	}
	return found, err
}

// findTotals searches the shard that has these chunks. Its result is zero if the shard has no totals.
func findTotals(f *frame.Frame, shard []int, chunks []PlacedChunk, tallies []chunkTally) totalsRow {
	var rows []sampler.Span
	for _, i := range shard {
		rows = append(rows, sampler.Span{Start: chunks[i].First, End: chunks[i].First + tallies[i].Rows})
	}
	first, last := shard[0], shard[len(shard)-1]
	tally := &tallies[last]
	lineOf := func(row int) int { return tally.LastLines[(row-chunks[last].First)%footerRows] }
	end := rows[len(rows)-1].End
	body := slices.Clone(rows)
	for start := end - 1; start >= end-min(footerRows, tally.Rows); start-- {
		body[len(body)-1].End = start
		for row := start; row < end; row++ {
			labelled := hasTotalsLabel(f, row, body[len(body)-1], tally)
			if (labelled || start == end-1) && holdsTotals(f, row, body, labelled) {
				return totalsRow{Chunk: last, Line: lineOf(row), Start: lineOf(start), End: lineOf(end-1) + 1}
			}
		}
	}
	top, line := rows[0].Start, tallies[first].FirstLine
	rows[0].Start++
	if holdsTotals(f, top, rows, hasTotalsLabel(f, top, rows[0], &tallies[first])) {
		return totalsRow{Chunk: first, Line: line, Start: line, End: line + 1}
	}
	return totalsRow{}
}

// hasTotalsLabel reports whether a row of a chunk has a word such as Total, which the chunk's other rows lack.
func hasTotalsLabel(f *frame.Frame, row int, others sampler.Span, tally *chunkTally) bool {
	isLabel := func(word string) bool { return totalsLabel.MatchString(literal.Fold(word)) }
	for j, t := range tally.Columns {
		x := f.Tables[0].At(row, j)
		switch f.Columns[j].Kind {
		case literal.Text:
			if x >= 0 && int(x) < len(t.Dictionary) && isLabel(t.Dictionary[int(x)]) && !hasValue(f, others, j, x) {
				return true
			}
		case literal.Numbers:
			if x == frame.OtherWord && t.Words > 0 && slices.ContainsFunc(t.Sample, isLabel) {
				return true
			}
		}
	}
	return false
}

func hasValue(f *frame.Frame, rows sampler.Span, j int, x float64) bool {
	for i := rows.Start; i < rows.End; i++ {
		if f.Tables[0].At(i, j) == x {
			return true
		}
	}
	return false
}

// holdsTotals reports whether a row has the sums of some others. Beside a label, one sum is enough.
func holdsTotals(f *frame.Frame, row int, others []sampler.Span, labelled bool) bool {
	const manyTerms = 20
	filled := 0
	sums := 0
	mostTerms := 0
	for j := range f.Columns {
		total := f.Tables[0].At(row, j)
		if f.Columns[j].Kind != literal.Numbers || math.IsNaN(total) {
			continue
		}
		filled++
		// Without a label a sum must exceed each of its terms, so the search ends at once for almost any other row.
		limit := math.Abs(total)
		if labelled && total != 0 {
			limit = math.Inf(1)
		}
		if terms := termsOfSum(f, total, limit, j, others); terms > 1 {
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
func termsOfSum(f *frame.Frame, total, limit float64, j int, rows []sampler.Span) (terms int) {
	sum := 0.0
	for _, s := range rows {
		for i := s.Start; i < s.End; i++ {
			x := f.Tables[0].At(i, j)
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
