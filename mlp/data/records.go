package data

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// A shard is a file of records, cut into chunks that can be read at the same time.
type shard struct {
	header
	chunks []chunk
	unit   string // what a chunk's Line counts: "line" or "row"
	read   func(c chunk, s *sink, w *worker) error
	// partitionValues are those of its last columns, which its folders give.
	partitionValues [][]byte
}

// A chunk is at most Rows records, of which the first is at Line.
type chunk struct {
	Start, End int64
	Line, Rows int
	Entries    [2]int // of lists: where its own start and end
}

// A placedChunk knows where its cells go.
type placedChunk struct {
	chunk
	shard *shard
	// The columns in the frame: by column of the file, and by partition value.
	columns, partitionColumns []int
	first                     int  // row
	omitted                   span // the lines to leave out
}

// addPartitions gives a shard a column for each key=value folder that tells it from others, or that a model needs.
func (l *loader) addPartitions(s *shard, partitions []partition) {
	if s.sparse {
		return
	}
	for _, p := range partitions {
		wanted := !p.given && !l.LegacyRules
		if l.schema != nil {
			isKey := func(c Column) bool { return fold(c.Name) == fold(p.key) }
			wanted = wanted || slices.ContainsFunc(slices.Concat(l.schema.Inputs, l.schema.Targets), isKey)
		}
		if !wanted || s.finder()(p.key) >= 0 {
			continue
		}
		c := column{name: p.key, partition: true}
		c.guess([]record{{fields: []string{p.value}}}, 0, numberFormat{})
		c.wide = isLong(p.value)
		s.columns = append(s.columns, c)
		s.partitionValues = append(s.partitionValues, []byte(p.value))
	}
}

// readRecords reads shards of a format that is stored record by record, and joins them by column name.
func (l *loader) readRecords(r *request, shards []*shard) (*frame, error) {
	f := &frame{header: shards[0].header, missing: newMissingWords(l.missingWords())}
	f.source = r.path
	f.columns = slices.Clone(f.columns)
	f.dateOrder = cmp.Or(l.DateOrder, f.dateOrder)
	chunks, err := f.placeChunks(shards)
	if err != nil {
		return nil, err
	}
	settled, err := r.plan(&f.header)
	if err != nil {
		return nil, err
	}
	for _, c := range f.columns {
		if c.nested && c.kind != skipped {
			return nil, fmt.Errorf("%s: the cells of column %q are not single numbers or words; name it in --ignore",
				f.source, c.name)
		}
	}
	// The first rows gave guesses. Where all the rows say otherwise, they are read again.
	mayHaveTotals := !f.sparse && !l.everyRow
	for {
		tallies, copiers, err := l.readChunks(f, chunks)
		if err != nil {
			return nil, err
		}
		changed := false
		if mayHaveTotals {
			changed, err = l.omitTotals(f, chunks, tallies)
			mayHaveTotals = !changed
		}
		if err == nil && !changed {
			changed, err = l.settleKinds(f, settled, tallies)
		}
		if err != nil {
			return nil, err
		}
		if changed {
			continue
		}
		if err := l.joinCopies(f, copiers); err != nil {
			return nil, err
		}
		return f, l.join(f, chunks, tallies)
	}
}

// placeChunks gives each of the shards' chunks its rows and columns in the frame.
func (f *frame) placeChunks(shards []*shard) (chunks []placedChunk, err error) {
	for _, s := range shards {
		columns, err := shards[0].align(&s.header)
		if err != nil {
			return nil, err
		}
		inFile := len(columns) - len(s.partitionValues)
		for _, c := range s.chunks {
			chunks = append(chunks, placedChunk{
				chunk: c, shard: s, columns: columns[:inFile], partitionColumns: columns[inFile:], first: f.rows,
			})
			f.rows += c.Rows
		}
	}
	return chunks, nil
}

// readChunks fills the frame's table, which it makes unless the frame has one of the right type.
func (l *loader) readChunks(f *frame, chunks []placedChunk) ([]chunkTally, []*copier, error) {
	element := l.element()
	for j := range f.columns {
		c := &f.columns[j]
		c.seen = new(census)
		if (c.wide && c.kind == numbers) || f.lists != "" {
			element = simd.Float64
		}
	}
	if f.tables == nil || f.tables[0].Element < element {
		table, err := l.newTable(f.source, element, f.rows, len(f.columns))
		if err != nil {
			return nil, nil, err
		}
		f.tables = []simd.Table{table}
	}
	copiers := make([]*copier, len(chunks))
	tallies, err := each(l, len(chunks), func(i int, w *worker) (chunkTally, error) {
		s := newSink(f, &chunks[i])
		copiers[i] = s.copier
		err := chunks[i].shard.read(chunks[i].chunk, s, w)
		return s.finish(), err
	})
	return tallies, copiers, err
}

// align returns h's column for each of another shard's.
func (h *header) align(other *header) ([]int, error) {
	if len(other.columns) != len(h.columns) {
		return nil, fmt.Errorf("%s has %d columns, but %s has %d", h.source, len(h.columns), other.source, len(other.columns))
	}
	columns, find, taken := make([]int, len(h.columns)), h.finder(), make([]bool, len(h.columns))
	for j, c := range other.columns {
		columns[j] = j
		if (h.named && other.named) || c.partition {
			columns[j] = find(c.name)
		}
		if columns[j] < 0 || taken[columns[j]] {
			return nil, fmt.Errorf("%s has the column %q, but %s does not", other.source, c.name, h.source)
		}
		taken[columns[j]] = true
	}
	return columns, nil
}

// join gives each text column one list of words, and closes the gaps between chunks.
func (l *loader) join(f *frame, chunks []placedChunk, tallies []chunkTally) error {
	codes := map[int]*lookup{}
	for j := range f.columns {
		if c := &f.columns[j]; c.kind == text {
			for _, t := range tallies {
				if column := t.Columns[j]; column != nil {
					c.words, c.tooMany = append(c.words, column.Dictionary...), c.tooMany || column.TooMany
				}
			}
			if !c.tooMany {
				c.words = distinctWords(c.words)
			}
			if c.tooMany = c.tooMany || len(c.words) > maxWords; c.tooMany {
				c.words = nil
			}
			codes[j] = newLookup(c.words)
		}
	}
	table := &f.tables[0]
	err := do(l, len(chunks), func(i int, _ *worker) error {
		for j, column := range tallies[i].Columns {
			if c := &f.columns[j]; c.kind != text {
				continue
			} else if c.tooMany {
				for row := range tallies[i].Rows {
					table.Set(chunks[i].first+row, j, otherWord)
				}
				continue
			}
			recoded := codes[j].all(column.Dictionary)
			for row := chunks[i].first; row < chunks[i].first+tallies[i].Rows; row++ {
				if code := table.At(row, j); code >= 0 {
					table.Set(row, j, float64(recoded[int(code)]))
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.closeGaps(f, chunks, func(i int) int { return tallies[i].Rows })
}

// closeGaps moves up each chunk's rows, which may be fewer than it has room for.
func (l *loader) closeGaps(f *frame, chunks []placedChunk, rows func(chunk int) int) error {
	starts := []int{0}
	for i := range chunks {
		starts = append(starts, starts[i]+rows(i))
	}
	err := do(l, 1, func(int, *worker) error {
		for i, c := range chunks {
			f.moveRows(starts[i], c.first, rows(i))
		}
		return nil
	})
	f.truncate(starts[len(chunks)])
	return err
}
