package shard

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// ReadAll reads shards of a format that is stored record by record, and joins them by column name.
func ReadAll(env *input.Env, r *input.Request, shards []*Shard) (*frame.Frame, error) {
	f := &frame.Frame{Header: shards[0].Header, Missing: literal.NewMissingWords(env.MissingWords())}
	f.Source = r.Path
	f.Columns = slices.Clone(f.Columns)
	f.DateOrder = cmp.Or(env.DateOrder, f.DateOrder)
	chunks, err := placeChunks(f, shards)
	if err != nil {
		return nil, err
	}
	if env.Parts != nil && chunks != nil {
		f.Jumps = []frame.Jump{{InFile: chunks[0].Line - 1}} // which is exact when an error is looked for
	}
	settled, err := r.Plan(&f.Header)
	if err != nil {
		return nil, err
	}
	for _, c := range f.Columns {
		if c.Nested && c.Kind != literal.Skipped {
			return nil, fmt.Errorf("%s: the cells of column %q are not single numbers or words; name it in --ignore",
				f.Source, c.Name)
		}
	}
	// The first rows gave guesses. Where all the rows say otherwise, they are read again.
	mayHaveTotals := !f.Sparse && !env.EveryRow && env.Parts == nil
	changes := make([]int, len(f.Columns))
	for {
		tallies, copiers, err := readChunks(env, f, chunks)
		if err != nil {
			return nil, err
		}
		changed := false
		if mayHaveTotals {
			changed, err = omitTotals(env, f, chunks, tallies)
			mayHaveTotals = !changed
		}
		if err == nil && !changed {
			changed, err = settleKinds(env, f, settled, changes, tallies)
		}
		if err != nil {
			return nil, err
		}
		if changed {
			continue
		}
		if err := env.JoinCopies(f, copiers); err != nil {
			return nil, err
		}
		return f, join(env, f, chunks, tallies)
	}
}

// placeChunks gives each of the shards' chunks its rows and columns in the frame.
func placeChunks(f *frame.Frame, shards []*Shard) (chunks []PlacedChunk, err error) {
	for _, s := range shards {
		columns, err := align(&shards[0].Header, &s.Header)
		if err != nil {
			return nil, err
		}
		inFile := len(columns) - len(s.partitionValues)
		for _, c := range s.Chunks {
			chunks = append(chunks, PlacedChunk{
				Chunk: c, shard: s, Columns: columns[:inFile], partitionColumns: columns[inFile:], First: f.Rows,
			})
			f.Rows += c.Rows
		}
	}
	return chunks, nil
}

// readChunks fills the frame's table, which it makes unless the frame has one of the right type.
func readChunks(env *input.Env, f *frame.Frame, chunks []PlacedChunk) ([]chunkTally, []*frame.Copier, error) {
	element := env.Element()
	for j := range f.Columns {
		c := &f.Columns[j]
		if (c.Wide && c.Kind == literal.Numbers) || f.Lists != "" {
			element = simd.Float64
		}
	}
	if f.Tables == nil || f.Tables[0].Element < element {
		table, err := env.NewTable(f.Source, element, f.Rows, len(f.Columns))
		if err != nil {
			return nil, nil, err
		}
		f.Tables = []simd.Table{table}
	}
	seen := make([]distinctValues, len(f.Columns))
	var vocabularies sync.Map // by worker, and then by column
	copiers := make([]*frame.Copier, len(chunks))
	tallies, err := frame.Each(env, len(chunks), func(i int, w *frame.Worker) (chunkTally, error) {
		own, _ := vocabularies.LoadOrStore(w, make([]*vocabulary, len(f.Columns)))
		s := newSink(f, &chunks[i], seen, own.([]*vocabulary))
		copiers[i] = s.Copier
		err := chunks[i].shard.Read(chunks[i].Chunk, s, w)
		return s.finish(), err
	})
	return tallies, copiers, err
}

// align returns h's column for each of another shard's.
func align(h *frame.Header, other *frame.Header) ([]int, error) {
	if len(other.Columns) != len(h.Columns) {
		return nil, fmt.Errorf("%s has %d columns, but %s has %d",
			h.Source, len(h.Columns), other.Source, len(other.Columns))
	}
	columns := make([]int, len(h.Columns))
	find := h.Finder()
	taken := make([]bool, len(h.Columns))
	for j, c := range other.Columns {
		columns[j] = j
		if (h.Named && other.Named) || c.Partition {
			columns[j] = find(c.Name)
		}
		if columns[j] < 0 || taken[columns[j]] {
			return nil, fmt.Errorf("%s has the column %q, but %s does not", other.Source, c.Name, h.Source)
		}
		taken[columns[j]] = true
	}
	return columns, nil
}

// CloseGaps moves up each chunk's rows, which may be fewer than it has room for.
func CloseGaps(env *input.Env, f *frame.Frame, chunks []PlacedChunk, rows func(chunk int) int) error {
	starts := []int{0}
	for i := range chunks {
		starts = append(starts, starts[i]+rows(i))
	}
	err := frame.Do(env, 1, func(int, *frame.Worker) error {
		for i, c := range chunks {
			f.MoveRows(starts[i], c.First, rows(i))
		}
		return nil
	})
	f.Truncate(starts[len(chunks)])
	return err
}
