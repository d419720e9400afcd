package chessfile

import (
	"fmt"
	"unsafe"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A part is a chunk of a file. Only one process reads it.
type part struct {
	shard.Chunk
	file *file
	// holds says that the survey keeps its samples in held, so that they are decoded once.
	holds bool
	held  []sample
}

type sample struct {
	position chess.Position
	target   float64
}

func (f *file) needsCount(filter *Filter) bool { return f.uncounted || filter.skipsAny() }

// chooseHeld has the parts that must be decoded to be counted hold their samples, if memory has room for a second
// copy of them. It returns about how many bytes they will hold.
func chooseHeld(env *input.Env, parts []part, filter *Filter) (bytes int) {
	canHold := func(f *file) bool { return f.needsCount(filter) && !f.inDoubt() && f.header.Copied == nil }
	for _, p := range parts {
		if canHold(p.file) {
			bytes += p.Rows * int(unsafe.Sizeof(sample{}))
		}
	}
	if bytes > env.Memory/2 {
		return 0
	}
	for i := range parts {
		parts[i].holds = canHold(parts[i].file)
	}
	return bytes
}

// A tally is what the survey of a part finds.
type tally struct {
	Rows          int // the most that are kept
	Skipped       int
	Score, Result evidence
}

// survey counts the part's rows if their number is not known, and sees whose side the values of its first are for.
func (p *part) survey(w *frame.Worker, everyRow bool, o *Options) (t tally, err error) {
	const enoughRows = 1 << 12
	counts := p.file.needsCount(&o.Filter)
	judges := !everyRow && p.file.inDoubt()
	if p.holds {
		p.held = make([]sample, 0, p.Rows)
	}
	visit := func(e *entry) bool {
		isEarly := t.Rows+t.Skipped < enoughRows
		if judges && isEarly {
			t.observe(e)
		}
		if !o.Filter.keeps(e) {
			t.Skipped++
			return true
		}
		t.Rows++
		if p.holds {
			p.held = append(p.held, sample{e.Position, p.file.target(e, o.Schema.Lists.ResultWeight)})
		}
		return counts || isEarly
	}
	if counts || judges {
		err = p.file.read(&reading{Chunk: p.Chunk, worker: w, visit: visit, findsCaptures: o.Filter.Captures})
	}
	if !counts {
		t.Rows = p.Rows
	}
	return t, err
}

// fill writes the part's rows of a frame, and returns their number.
func (p *part) fill(f *frame.Frame, first int, w *frame.Worker, copier *frame.Copier, o *Options) (int, error) {
	lists, rows := o.Schema.Lists, 0
	put := func(position *chess.Position, target float64) {
		stored := schema.PositionAt(&f.Tables[0], first+rows)
		*stored = *position
		lists.Kings.Apply(stored)
		f.Tables[1].Set(first+rows, 0, target)
		rows++
	}
	if p.holds {
		for i := range p.held {
			put(&p.held[i].position, p.held[i].target)
		}
		p.held = nil
		return rows, nil
	}
	hasGrown := false
	visit := func(e *entry) bool {
		if !o.Filter.keeps(e) {
			return true
		}
		if rows == p.Rows {
			hasGrown = true
			return false
		}
		put(&e.Position, p.file.target(e, lists.ResultWeight))
		if copier != nil {
			copier.EndRow()
		}
		return true
	}
	err := p.file.read(&reading{
		Chunk: p.Chunk, worker: w, copier: copier, visit: visit, findsCaptures: o.Filter.Captures,
	})
	if hasGrown {
		return 0, fmt.Errorf("%s has more positions than when reading began", p.file.Name)
	}
	return rows, err
}
