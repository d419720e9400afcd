package chessfile

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"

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

// Read loads the positions in a path's files. It surveys each chunk, and then stores it.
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
	heldBytes := chooseHeld(env, parts, &o.Filter)
	if heldBytes > 1<<26 {
		defer debug.FreeOSMemory()
	}
	tallies, err := frame.Each(env, len(parts), func(i int, w *frame.Worker) (tally, error) {
		return parts[i].survey(w, env.EveryRow, o)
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
		if errors.Is(err, input.ErrNoRows) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := f.check(env.EveryRow, o); err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	if files == nil {
		return nil, fmt.Errorf("%s: %w", path, input.ErrNoRows)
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
			parts = append(parts, part{Chunk: c, file: f})
		}
	}
	return parts, nil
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
		return parts[i].fill(f, places[i].First, w, copiers[i], o)
	})
	if err != nil {
		return nil, err
	}
	if err := env.JoinCopies(f, copiers); err != nil {
		return nil, err
	}
	return f, shard.CloseGaps(env, f, places, func(i int) int { return rows[i] })
}
