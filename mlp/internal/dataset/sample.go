package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A sample is pieces of the data, one from each of some equal strata, at places that the seed draws. The first piece
// starts the data and the last one ends it. The validation rows are an end of each piece, which no block then has.

// Bounds on the pieces of a sample.
const (
	leastPieces, mostPieces = 8, 256
	mostSampleRows          = 1 << 18
	mostSampleBytes         = 32 << 20
)

// Load reads the sample, which it returns as the training set, and the validation and test sets.
// All of the group call it.
func (b *Blocks) Load(g Group, o *Options) (*Dataset, error) {
	b.Bytes = b.catalog.Size()
	if onTable := o.OnTable; onTable != nil {
		o.OnTable = func(sample Size, o *Options) { onTable(sample.streamed(float64(b.Bytes)*b.gauge.RowsPerByte), o) }
	}
	held := int64(0)
	if v := &o.Validation; v.Share != nil && v.Path == "" {
		held = int64(v.Share(o.Test != "") * float64(b.Bytes))
	}
	var last []input.Span
	if o.Validation.Last && held > 0 {
		b.Bytes -= held
		last = []input.Span{{Start: b.Bytes, End: b.catalog.Size()}}
		held = 0
	}
	pieces := b.draw(o.Seed, b.pieces(), held, last)
	d, err := b.loadSample(g, o, pieces)
	if err != nil {
		return nil, err
	}
	b.Runs = runsIn(d, len(pieces))
	if b.Runs > 0 {
		more := b.draw(o.Seed, max(len(pieces), min(3*b.Runs, mostPieces)), held, last)
		more, err = b.findClasses(g, d, more)
		if err != nil || len(more) > len(pieces) {
			d.Close()
		}
		if err == nil && len(more) > len(pieces) {
			pieces = more
			d, err = b.loadSample(g, o, pieces)
		}
		if err != nil {
			return nil, err
		}
		b.Runs = cmp.Or(len(d.Schema.Classes()), b.Runs)
	}
	d.Schema.AddClasses(o.LateClasses)
	b.adopt(d, pieces)
	if err := b.loadHeldOut(d, o, last); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// LoadSample reads a sample of data that a model is to run on. All of the group call it.
func (b *Blocks) LoadSample(g Group, source Source, load Loading) (*Dataset, error) {
	b.Bytes = b.catalog.Size()
	pieces := b.draw(0, b.pieces(), 0, nil)
	source.Parts = b.selection(pieces)
	d, err := load(g, source)
	if err != nil {
		return nil, b.explainSample(g, source, load, err)
	}
	b.adopt(d, pieces)
	return d, nil
}

// pieces returns how many a sample has: fewer if each costs much, or if they would have few rows.
func (b *Blocks) pieces() int {
	const leastRows, mostShare = 256, 64
	const leastCost, affordable = 2 << 10, 512 << 10 // bytes, for a piece and for all
	byRows := int(float64(b.Bytes) * b.gauge.RowsPerByte / leastRows)
	byCost := int(max(b.Bytes/mostShare, affordable) / max(b.Grain, leastCost))
	return max(min(byRows, byCost, mostPieces), leastPieces)
}

// mostBytes returns how many of the files' bytes have rows that fill a share of the window.
func (b *Blocks) mostBytes(share float64) int64 {
	return int64(min(share*float64(b.window)/max(b.gauge.MemoryPerByte, 1), mostSampleBytes))
}

// draw returns n pieces, and sets the holes: up to so many bytes of the pieces, and then the last ones.
func (b *Blocks) draw(seed uint64, n int, held int64, last []input.Span) (pieces []input.Span) {
	const leastBytes, mostShare = 2 << 20, 64
	most := int64(mostSampleRows / b.gauge.RowsPerByte)
	held = min(held, b.mostBytes(0.25), most)
	wanted := held + min(max(b.Bytes/mostShare, leastBytes), b.mostBytes(0.5), most)
	b.holes = nil
	for k := range int64(n) {
		part := func(bytes int64) int64 { return input.Scale(k+1, bytes, int64(n)) - input.Scale(k, bytes, int64(n)) }
		start, room := input.Scale(k, b.Bytes, int64(n)), part(b.Bytes)
		length := min(part(wanted), room)
		hole := min(part(held), length)
		switch {
		case k == int64(n-1):
			start += room - length
		case k > 0:
			start += int64(sampler.Mix(seed, uint64(k)) % uint64(room-length+1))
		}
		pieces = append(pieces, input.Span{Start: start, End: start + length})
		if k < int64(n-1) {
			start += length - hole
		}
		if hole > 0 {
			b.holes = append(b.holes, input.Span{Start: start, End: start + hole})
		}
	}
	b.holes = append(b.holes, last...)
	return pieces
}

func (b *Blocks) selection(spans []input.Span) *input.Selection {
	return &input.Selection{Catalog: b.catalog, Spans: spans, Holes: b.holes}
}

func (b *Blocks) loadSample(g Group, o *Options, pieces []input.Span) (*Dataset, error) {
	load := func(g Group, source Source) (*Dataset, error) { return Load(g, o.only(source)) }
	source := o.Source
	source.Parts = b.selection(pieces)
	b.catalog.Forget()
	d, err := load(g, source)
	if err != nil {
		return nil, b.explainSample(g, source, load, err)
	}
	return d, nil
}

// explainSample reads a sample that has failed once more, so that the error has its true line.
func (b *Blocks) explainSample(g Group, source Source, load Loading, failure error) error {
	if errors.Is(failure, input.ErrNoRows) {
		return errors.New(source.Path + " has no rows")
	}
	if !namesLine(failure) {
		return failure
	}
	source.Parts.(*input.Selection).CountsLines = true
	d, err := load(g, source)
	if err == nil {
		d.Close()
	}
	return cmp.Or(err, failure)
}

// namesLine reports whether an error is worth reading the files from their start, to put its line right.
func namesLine(err error) bool { return strings.Contains(err.Error(), ", line ") }

// adopt makes a data set the sample, and renews the estimates from it.
func (b *Blocks) adopt(d *Dataset, pieces []input.Span) {
	b.sample = d
	b.catalog.Forget() // the files are read for the schema from now on
	set := d.firstSet()
	rowsPerByte := float64(set.Rows()) / float64(max(bytesOutside(pieces, b.holes), 1))
	b.Rows = int(math.Round(rowsPerByte * float64(bytesOutside([]input.Span{{End: b.Bytes}}, b.holes))))
	b.MemoryPerByte = max(rowsPerByte*RowBytes(d.Schema, &set.Samples), b.gauge.MemoryPerByte/2, b.gauge.Unpacking, 1)
	d.Fingerprint = sampler.Mix(d.Fingerprint, uint64(b.catalog.Size()))
	d.Notes = append(d.Notes, b.describe(set.Rows()))
}

func (b *Blocks) describe(sampled int) string {
	return fmt.Sprintf("%s is streamed: %s in %s, judged by a sample of %s", b.catalog.Path,
		humanize.IBytes(uint64(b.Size())), frame.Plural(len(b.catalog.Names()), "file"), frame.Plural(sampled, "row"))
}

func bytesOutside(spans, holes []input.Span) (bytes int64) {
	for _, s := range spans {
		bytes += s.End - s.Start
		for _, hole := range holes {
			bytes -= max(min(s.End, hole.End)-max(s.Start, hole.Start), 0)
		}
	}
	return bytes
}

// loadHeldOut reads the validation and the test set, or samples of them if they are large.
func (b *Blocks) loadHeldOut(d *Dataset, o *Options, last []input.Span) (err error) {
	l := d.loader
	l.Notes, l.Warnings = d.Notes, d.Warnings
	defer func() {
		l.CloseFiles()
		d.Notes, d.Warnings = l.Notes, l.Warnings
	}()
	switch {
	case o.Validation.Path != "":
		d.Validation, err = b.loadOther(d, o.Validation.Path)
	case last != nil:
		d.Validation, err = b.loadBounded(d, b.catalog, last[0])
	case b.holes != nil:
		d.Validation, err = b.loadParts(d, &input.Selection{Catalog: b.catalog, Spans: b.holes})
	}
	if err == nil && o.Test != "" {
		d.Test, err = b.loadOther(d, o.Test)
	}
	return err
}

// loadOther reads the set of another path, or a sample of it if that is large and can be cut.
func (b *Blocks) loadOther(d *Dataset, path string) (*sampler.Set, error) {
	l := d.loader
	l.Parts = nil
	catalog, err := l.Catalog(path)
	if err != nil {
		return nil, err
	}
	catalog.Allow(b.window)
	if catalog.Size() > b.mostBytes(1) {
		set, err := b.loadBounded(d, catalog, input.Span{End: catalog.Size()})
		if _, isWhole := errors.AsType[*WholeError](err); !isWhole {
			return set, err
		}
		l.Parts = nil
	}
	return l.loadWhole(d, &input.Request{Path: path, Test: true})
}

// loadBounded reads a span, or evenly spaced pieces of it if it would overfill the window.
func (b *Blocks) loadBounded(d *Dataset, catalog *input.Catalog, all input.Span) (*sampler.Set, error) {
	size, most := all.End-all.Start, b.mostBytes(1)
	if size <= most {
		return b.loadParts(d, &input.Selection{Catalog: catalog, Spans: []input.Span{all}})
	}
	var pieces []input.Span
	n := int64(max(b.pieces(), min(3*b.Runs, mostPieces)))
	for k := range n {
		start := all.Start + input.Scale(k, size, n)
		pieces = append(pieces, input.Span{Start: start, End: start + most/n})
	}
	set, err := b.loadParts(d, &input.Selection{Catalog: catalog, Spans: pieces})
	if set != nil {
		d.loader.Warnf("%s: only a sample of %s is scored, about %.2g%% of the held-out rows; convoy eval scores all",
			catalog.Path, frame.Plural(set.Rows(), "row"), 100*float64(most)/float64(size))
	}
	return set, err
}

// loadParts returns nil if the parts have no rows.
func (b *Blocks) loadParts(d *Dataset, parts *input.Selection) (*sampler.Set, error) {
	l := d.loader
	l.Parts = parts
	notes := slices.Clone(l.Notes)
	set, err := l.loadWhole(d, &input.Request{Path: parts.Catalog.Path})
	l.Notes = notes
	if errors.Is(err, input.ErrNoRows) || (err == nil && set.Rows() == 0) {
		return nil, nil
	}
	if err != nil && namesLine(err) {
		parts.CountsLines = true
		_, exact := l.loadWhole(d, &input.Request{Path: parts.Catalog.Path})
		return nil, cmp.Or(exact, err)
	}
	return set, err
}
