package chessfile

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/convoy/convoy/mlp/internal/format"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

var fenName = regexp.MustCompile(`fen|epd|position|board`)

// openParquet has the ordinary reader copy the cells that may be needed as text, which is then read as CSV's is.
func openParquet(f *file, env *input.Env, o *Options) error {
	shards, err := format.Of(env, f.File).Shards(env, []*input.File{f.File})
	if err != nil {
		return err
	}
	plan := func(h *frame.Header) ([]bool, error) {
		return slices.Repeat([]bool{true}, len(h.Columns)), copyCells(h, env, o)
	}
	table, err := shard.ReadAll(env, &input.Request{Path: f.Name, Plan: plan}, shards)
	if err != nil {
		return err
	}
	if table.Rows == 0 {
		return input.ErrNoRows
	}
	const sampleRows, chunkRows = 1 << 10, 1 << 15
	var names []string
	for _, c := range table.Columns {
		names = append(names, c.Name)
	}
	rows := make([][]string, min(table.Rows, sampleRows))
	for i := range rows {
		rows[i] = make([]string, len(names))
		for k, j := range table.Copied {
			rows[i][j] = string(table.Copies.Cell(i, k))
		}
	}
	first := slices.IndexFunc(rows, hasFEN)
	if first < 0 {
		return noFEN(f.Name)
	}
	f.read = func(r *reading) error { return f.readCopies(r, table) }
	f.cut = func() (chunks []shard.Chunk) {
		for start := 0; start < table.Rows; start += chunkRows {
			end := min(start+chunkRows, table.Rows)
			chunks = append(chunks, shard.Chunk{Start: int64(start), End: int64(end), Rows: end - start})
		}
		return chunks
	}
	return f.findColumns(names, rows[first:], env.EveryRow, o)
}

// copyCells marks the columns to copy. Where one is named for its positions, the others must be named for a use too.
func copyCells(h *frame.Header, env *input.Env, o *Options) error {
	kept, err := h.Choose(env.Copied.Flag, env.Copied.Names)
	if err != nil {
		return err
	}
	targets, err := h.Choose("--target", o.Target)
	if err != nil {
		return err
	}
	uses := []*regexp.Regexp{fenName, scoreName, mateName, resultName}
	if o.Filter.Captures {
		uses = append(uses, moveName)
	}
	named := slices.Concat(kept, targets, []int{h.Finder()(o.Schema.Origin.Score)})
	isFEN := func(c frame.Column) bool { return c.Kind == literal.Text && fenName.MatchString(literal.Fold(c.Name)) }
	copiesAll := len(h.Columns) == 2 || !slices.ContainsFunc(h.Columns, isFEN)
	for j := range h.Columns {
		c := &h.Columns[j]
		name := literal.Fold(c.Name)
		hasUse := slices.ContainsFunc(uses, func(use *regexp.Regexp) bool { return use.MatchString(name) })
		c.Kind = literal.Skipped
		c.Copied = !c.Nested && (copiesAll || hasUse || slices.Contains(named, j))
		if c.Copied {
			h.Copied = append(h.Copied, j)
			h.CopiedNames = append(h.CopiedNames, c.Name)
		}
	}
	return nil
}

// readCopies reads a chunk whose Start and End are rows of the table.
func (f *file) readCopies(r *reading, table *frame.Frame) error {
	current := row{columns: f.columns, reading: r}
	for i := int(r.Start); i < int(r.End); i++ {
		current.start()
		for k, j := range table.Copied {
			if err := current.set(j, bytes.TrimSpace(table.Copies.Cell(i, k))); err != nil {
				return f.within("row", int64(table.Original(i)+1), err)
			}
		}
		if !current.finish() {
			break
		}
	}
	return nil
}
