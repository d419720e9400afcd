package dataset

import (
	"errors"
	"math"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format/array"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// Streaming says when data is read in blocks, and how much of it at a time. It must be the same on all nodes.
type Streaming struct {
	Use *bool // nil: if the data needs more than Fits
	// Fits is the bytes that data may take if it is loaded whole, and Window those of the rows that are held if not.
	Fits, Window int
}

// A WholeError says why some data cannot be read in blocks.
type WholeError = input.WholeError

// A Loading reads a source, or its parts, as one of this package's functions does.
type Loading func(Group, Source) (*Dataset, error)

// A gauge is what the first rows tell of some data.
type gauge struct {
	// RowsPerByte and MemoryPerByte are for each byte of the files.
	RowsPerByte, MemoryPerByte float64
	// Grain is the bytes that it takes to read even a few rows, such as a page of each column.
	Grain int64
	// Unpacking is how many times its size the first file unpacks to, or 0 if it is not compressed.
	Unpacking float64
	// Whole says why the data cannot be cut, if it cannot.
	Whole *WholeError
}

// OpenBlocks returns the blocks of a source, or nil if it is to be loaded whole. All of the group call it.
// The error is a [WholeError] if the data should be read in blocks, and cannot be.
func OpenBlocks(g Group, source Source, s Streaming, firstRows Loading) (*Blocks, error) {
	isForced := s.Use != nil && *s.Use
	switch {
	case s.Use != nil && !isForced, source.Path == "" && !isForced:
		return nil, nil
	case source.Path == "":
		return nil, &WholeError{Reason: "the built-in sine set has no file to read"}
	}
	env := &input.Env{Source: source}
	var catalog *input.Catalog
	err := g.Busy(func() (err error) {
		catalog, err = env.Catalog(source.Path)
		return err
	})
	const mostUsualGrowth = 32 // from a file to memory
	if err != nil || (!isForced && catalog.Size() < int64(s.Fits/mostUsualGrowth)) {
		return nil, err
	}
	catalog.Allow(s.Window)
	gauges, err := frame.Each(g, 1, func(int, *frame.Worker) (gauge, error) {
		return measure(catalog, source, firstRows), nil
	})
	if err != nil {
		return nil, err
	}
	b := &Blocks{catalog: catalog, gauge: gauges[0], window: s.Window}
	b.Grain = b.gauge.Grain
	name, largest := catalog.Largest()
	switch {
	case !isForced && float64(catalog.Size())*b.gauge.MemoryPerByte <= float64(s.Fits):
		return nil, nil
	case b.gauge.Whole != nil:
		return nil, b.gauge.Whole
	case float64(largest)*b.gauge.Unpacking > float64(catalog.MostUnpacked):
		return nil, catalog.TooLargeToUnpack(name)
	}
	return b, nil
}

// measure reads more and more of the data's start, until it has enough rows. If those cannot be read, it guesses,
// and leaves the error to the reading that follows.
func measure(catalog *input.Catalog, source Source, firstRows Loading) gauge {
	const enoughRows, mostBytes = 64, 1 << 26
	found := gauge{RowsPerByte: 1.0 / 64, MemoryPerByte: 1}
	if sets, _ := array.PairIDX(catalog.Path, catalog.Names()); sets != nil {
		found.Whole = &WholeError{Reason: catalog.Path + " holds pairs of IDX files, which cannot be read in parts"}
		return found
	}
	source.Memory = math.MaxInt
	for size := int64(1); ; size = max(8*size, 1<<14) { // the first turn reads just the first file's header
		size = min(size, catalog.Size())
		source.Parts = &input.Selection{Catalog: catalog, Spans: []input.Span{{End: size}}}
		before := catalog.BytesRead()
		d, err := firstRows(frame.Alone{}, source)
		if whole, isWhole := errors.AsType[*WholeError](err); isWhole {
			found.Whole = whole
			found.MemoryPerByte = max(catalog.Unpacking(), 1)
			return found
		}
		rows := 0
		if err == nil {
			rows = d.firstSet().Rows()
			found.Grain = max(catalog.BytesRead()-before-2*size, 0) // chess may be read twice
			found.Unpacking = catalog.Unpacking()
			d.Close()
		}
		if rows > 0 {
			found.RowsPerByte = float64(rows) / float64(size)
			found.MemoryPerByte = float64(math.MaxInt-d.loader.Budget) / float64(size)
		}
		hasFailed := err != nil && size > 1 && !errors.Is(err, input.ErrNoRows)
		if (rows >= enoughRows && size > 1) || hasFailed || size >= min(catalog.Size(), mostBytes) {
			return found
		}
	}
}

func (d *Dataset) firstSet() *sampler.Set {
	if d.Train != nil {
		return d.Train
	}
	return d.Test
}

// FirstRows is the [Loading] that gauges data for training. It fits no schema, for which its rows may be too few.
func (o *Options) FirstRows(g Group, source Source) (*Dataset, error) {
	if o.Schema != nil && !o.NewTargets {
		o = o.only(source)
		o.Schema = new(*o.Schema) // since loading notes in it what these few rows show
		return Load(g, o)
	}
	return load(g, source, func(l *loader, d *Dataset) error {
		var chosen choice
		f, err := l.readPlanned(o, &chosen)
		if err != nil {
			return err
		}
		inputs := 1 // for the target
		for _, c := range f.Columns {
			if c.Kind == literal.Text {
				inputs += min(len(c.Words), maxCategories)
			}
		}
		l.Budget -= f.Rows * inputs * l.Element().Size()
		d.Train = sampler.Whole(kernels.Samples{X: f.Tables[0]})
		return nil
	})
}

// only returns the options for reading a source, with no other set.
func (o *Options) only(source Source) *Options {
	alone := *o
	alone.Source = source
	alone.Test = ""
	alone.Validation = Validation{}
	return &alone
}
