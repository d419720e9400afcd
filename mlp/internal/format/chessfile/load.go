package chessfile

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Positions are a frame with two tables: the positions' records, and their targets, which are NaN if missing.
type Positions struct {
	*frame.Frame
	// Origin is the schema's, with how the first file's scores were found.
	Origin schema.Origin
}

// A part is a chunk of a file.
type part struct {
	shard.Chunk
	file *file
}

// Read loads the positions in a path's files. It passes over them twice: to count them and to see whose side the
// values are for, which takes only the first rows of a chunk whose size is known; and then to store them.
func Read(env *input.Env, path string, o *Options) (*Positions, error) {
	o = new(*o)
	o.Filter.unscored = !env.EveryRow
	files, err := openAll(env, path, o)
	if err != nil {
		return nil, err
	}
	parts, err := cut(env, files)
	if err != nil {
		return nil, err
	}
	tallies, err := frame.Each(env, len(parts), func(i int, w *frame.Worker) (tally, error) {
		return parts[i].survey(w, env.EveryRow, &o.Filter)
	})
	if err != nil {
		return nil, err
	}
	chooseSides(parts, tallies)
	skipped := 0
	for i, t := range tallies {
		parts[i].Rows = t.Rows
		skipped += t.Skipped
	}
	first := files[0]
	p := &Positions{Origin: o.Schema.Origin}
	p.Frame, err = store(env, path, &first.header, parts, o)
	if err != nil || env.EveryRow {
		return p, err
	}
	env.Notef("%s", first.describe())
	if skipped > 0 {
		env.Notef("%s: %d of %d positions are skipped", path, skipped, skipped+p.Rows)
	}
	if first.columns != nil {
		p.Origin.Score = cmp.Or(p.Origin.Score, first.columns.target)
	}
	isForMover := first.score.forMover || (!first.score.given && first.result.forMover)
	p.Origin.ForMover = first.columns != nil && isForMover
	return p, nil
}

func openAll(env *input.Env, path string, o *Options) (files []*file, err error) {
	if path == "" {
		return nil, errors.New("a chess network needs --data, with positions")
	}
	names, err := env.Expand(path)
	if err != nil {
		return nil, err
	}
	inputs, err := env.Open(path, names)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		f, err := open(env, in, o)
		if err != nil {
			return nil, err
		}
		if err := f.check(env.EveryRow, o); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}

func cut(env *input.Env, files []*file) (parts []part, err error) {
	var bodies []*lines.Body
	for _, f := range files {
		if f.body != nil {
			bodies = append(bodies, f.body)
		}
	}
	texts, err := lines.Cut(env, bodies)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		var chunks []shard.Chunk
		if f.body != nil {
			chunks, texts = texts[0], texts[1:]
		} else {
			chunks = f.cut()
		}
		for _, c := range chunks {
			parts = append(parts, part{c, f})
		}
	}
	return parts, nil
}

// A tally is what the first pass finds in a chunk.
type tally struct {
	Rows          int // the most that are kept
	Skipped       int
	Score, Result evidence
}

func (p *part) survey(w *frame.Worker, everyRow bool, filter *Filter) (t tally, err error) {
	const enoughRows = 1 << 12 // to tell the sides by
	counts := p.file.uncounted || filter.skipsAny()
	judges := !everyRow && (p.file.score.inDoubt || p.file.result.inDoubt)
	visit := func(e *entry) bool {
		isEarly := t.Rows+t.Skipped < enoughRows
		if judges && isEarly {
			t.observe(e)
		}
		if filter.keeps(e) {
			t.Rows++
		} else {
			t.Skipped++
		}
		return counts || isEarly
	}
	if counts || judges {
		err = p.file.read(&reading{Chunk: p.Chunk, worker: w, visit: visit})
	}
	if !counts {
		t.Rows = p.Rows
	}
	return t, err
}

// store reads the parts into a frame.
func store(env *input.Env, path string, header *frame.Header, parts []part, o *Options) (f *frame.Frame, err error) {
	f = &frame.Frame{
		Source:      path,
		Columns:     append(frame.Numbered(schema.PositionBytes), frame.Column{Name: "score"}),
		Copied:      header.Copied,
		CopiedNames: header.CopiedNames,
		Tables:      make([]simd.Table, 2),
	}
	var places []shard.PlacedChunk
	for _, p := range parts {
		places = append(places, shard.PlacedChunk{Chunk: p.Chunk, First: f.Rows})
		f.Rows += p.Rows
	}
	f.Tables[0], err = env.NewTable(path, simd.Uint8, f.Rows, schema.PositionBytes)
	if err != nil {
		return nil, err
	}
	f.Tables[1], err = env.NewTable(path, env.Element(), f.Rows, 1)
	if err != nil {
		return nil, err
	}
	copiers := make([]*frame.Copier, len(parts))
	rows, err := frame.Each(env, len(parts), func(i int, w *frame.Worker) (int, error) {
		copiers[i] = frame.NewCopier(parts[i].file.header.Copied)
		return parts[i].fill(f, places[i].First, &reading{worker: w, copier: copiers[i]}, o)
	})
	if err != nil {
		return nil, err
	}
	if err := env.JoinCopies(f, copiers); err != nil {
		return nil, err
	}
	return f, shard.CloseGaps(env, f, places, func(i int) int { return rows[i] })
}

// fill writes the part's rows of a frame, and returns their number.
func (p *part) fill(f *frame.Frame, first int, r *reading, o *Options) (rows int, err error) {
	lists := o.Schema.Lists
	r.Chunk = p.Chunk
	r.visit = func(e *entry) bool {
		if !o.Filter.keeps(e) {
			return true
		}
		row := first + rows
		rows++
		if rows > p.Rows {
			return false
		}
		position := schema.PositionAt(&f.Tables[0], row)
		*position = e.Position
		lists.Kings.Apply(position)
		f.Tables[1].Set(row, 0, p.file.target(e, lists.ResultWeight))
		if r.copier != nil {
			r.copier.EndRow()
		}
		return true
	}
	err = p.file.read(r)
	if rows > p.Rows {
		return 0, fmt.Errorf("%s has more positions than when reading began", p.file.Name)
	}
	return rows, err
}
