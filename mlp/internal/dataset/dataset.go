// Package dataset makes users' files into samples that a device can train on.
//
// The package format reads the files into a frame of raw columns. The frame is surveyed, a
// [schema.Schema] is fitted to its training rows or taken from a model, and the frame is
// encoded by that schema. The processes of a [Group] share this work and its result.
package dataset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format"
	"github.com/convoy/convoy/mlp/internal/format/chessfile"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Group is the processes that load together.
type Group = frame.Group

// A Source says where rows are, how they are written and how to hold them.
type Source = input.Source

// Options are the choices for training. Columns are named, or numbered from 1.
type Options struct {
	Source
	Test                         string
	Targets, Ignore, Categorical []string
	Loss                         kernels.Loss // empty chooses by the targets
	Normalize                    bool
	Encoding                     *Encoding // nil: plain inputs
	Sparse                       *bool     // whether LIBSVM rows stay lists; nil: if that is faster
	Pool                         string    // of a row's list: "sum" or "mean"; empty: sum
	VariantBy                    string
	Weights                      Weights
	Validation                   Validation
	Filter                       chessfile.Filter // of the positions in Path
	Seed                         uint64

	// LateClasses are those that a stream has met outside its sample. They follow the sample's.
	LateClasses []string

	// OnTable, if the data is a table, is called once that is read. It may then change Encoding and Validation.
	OnTable func(Size, *Options)

	// Outputs is the width of the network's last layer, and Schema its preprocessing, if they are fixed already.
	Outputs int
	Schema  *schema.Schema
	// NewTargets keeps just the inputs of Schema. FixedInputs says that their weights cannot change.
	NewTargets, FixedInputs bool
}

// A Dataset is loaded data. A set that it lacks is nil.
type Dataset struct {
	Schema                  *schema.Schema
	Train, Validation, Test *sampler.Set
	// Folds divide Train, if they were asked for. The schema is fitted to all of it.
	Folds []Fold
	// Copies has the columns that were asked for, of every row in Test.
	Copies *frame.Copies
	// Revived lists the network's inputs that were constant for the schema that was given, and vary in this data.
	Revived []int
	// Notes say what was decided, and Warnings what may be wrong, a line each.
	Notes, Warnings []string
	// Fingerprint is a hash of the values read.
	Fingerprint uint64

	loader *loader
}

// Close releases the sets' memory.
func (d *Dataset) Close() { d.loader.Close() }

// A loader is one process's part in loading.
type loader struct {
	*input.Env
	trains bool             // it reads a block to train on
	scores []string         // the column of a chess file, if the user named it
	filter chessfile.Filter // of the positions that it trains on
	folds  []sampler.Split
}

func load(g Group, source Source, fill func(*loader, *Dataset) error) (*Dataset, error) {
	l := &loader{Env: &input.Env{Store: frame.NewStore(g, source.Memory), Source: source}}
	d := &Dataset{loader: l}
	if err := fill(l, d); err != nil {
		l.Close()
		return nil, err
	}
	l.CloseFiles()
	d.Notes = l.Notes
	d.Warnings = l.Warnings
	return d, nil
}

// Load reads data for training. All of the group call it.
func Load(g Group, o *Options) (*Dataset, error) {
	return load(g, o.Source, func(l *loader, d *Dataset) error {
		l.scores = o.Targets
		if o.Validation.Group != "" {
			l.Copied = frame.Copying{Flag: "--val-group", Names: []string{o.Validation.Group}}
		}
		hasTest, err := l.loadTraining(d, o)
		if err != nil {
			return err
		}
		l.Copied = frame.Copying{}
		if o.Validation.Path != "" {
			d.Validation, err = l.loadWhole(d, &input.Request{Path: o.Validation.Path})
			if err != nil {
				return err
			}
		}
		if o.Test != "" {
			d.Test, err = l.loadWhole(d, &input.Request{Path: o.Test, Test: true})
		} else if hasTest {
			d.Test, err = l.loadWhole(d, &input.Request{Path: o.Path, Test: true})
		}
		return err
	})
}

// ForScoring reads the rows that have targets into Test, as the schema says.
func ForScoring(g Group, source Source, s *schema.Schema) (*Dataset, error) {
	return load(g, source, func(l *loader, d *Dataset) (err error) {
		d.Schema = s
		d.Test, err = l.loadWhole(d, &input.Request{Path: source.Path, Test: true})
		return err
	})
}

// ForPredicting reads every row's inputs into Test, as the schema says, and the columns to keep into Copies.
func ForPredicting(g Group, source Source, s *schema.Schema, keep []string) (*Dataset, error) {
	return load(g, source, func(l *loader, d *Dataset) (err error) {
		l.EveryRow = true
		l.Copied = frame.Copying{Flag: "--keep", Names: keep}
		d.Schema = s
		d.Test, err = l.loadWhole(d, &input.Request{Path: source.Path, Test: true})
		return err
	})
}

// A reading is a frame for training, with its columns' parts settled.
type reading struct {
	*frame.Frame
	bound binding
	loss  kernels.Loss // if the targets are yet to be fitted
}

func (l *loader) loadTraining(d *Dataset, o *Options) (hasTest bool, err error) {
	if o.Schema != nil && o.Schema.IsChess() {
		if o.Weights != (Weights{}) {
			return false, errors.New("--weight and --class-weight are not for chess positions")
		}
		return false, l.loadTrainingPositions(d, o)
	}
	read := l.readNew
	if o.Schema != nil && !o.NewTargets {
		read = l.readForTuning
	}
	r, err := read(o)
	if err != nil {
		return false, err
	}
	if o.OnTable != nil && isTable(r.Frame) {
		o.OnTable(r.size(), o)
	}
	rows, err := l.chooseSplit(r.Frame, o, nil)
	if err != nil {
		return false, err
	}
	found, err := l.survey(r.Frame, rows)
	if err != nil {
		return false, err
	}
	if o.Schema == nil {
		d.Schema, err = l.fit(r, found, rows, o)
	} else {
		err = l.adapt(d, r, found, o)
	}
	if err != nil {
		return false, err
	}
	d.Schema.Origin.Missing = l.MissingWords()
	if r.DateOrder != "" {
		d.Schema.Origin.DateOrder = r.DateOrder
	}
	samples, err := l.encode(r.Frame, d.Schema, r.bound, found)
	if err == nil {
		err = l.weighTraining(r.Frame, d.Schema, &samples, rows, o.Weights)
	}
	d.Fingerprint = found.Fingerprint
	d.divide(samples, rows)
	return r.HasTest, err
}

func (d *Dataset) divide(samples kernels.Samples, rows sampler.Split) {
	d.Train, d.Validation = sampler.Divide(samples, rows)
	for _, split := range d.loader.folds {
		train, validation := sampler.Divide(samples, split)
		d.Folds = append(d.Folds, Fold{train, validation})
	}
	for _, split := range append(d.loader.folds, rows) {
		for _, s := range split.Spans {
			d.Fingerprint = sampler.Mix(sampler.Mix(d.Fingerprint, uint64(s.Start)), uint64(s.End))
		}
	}
}

// readNew reads a frame whose targets are yet to be fitted. A column of numbers
// that turns out to hold labels is read again if that has changed any of them.
func (l *loader) readNew(o *Options) (*reading, error) {
	var chosen choice
	for {
		r, err := l.readChosen(o, &chosen)
		blur, isBlur := errors.AsType[frame.BlurError](err)
		switch {
		case isBlur && !slices.Contains(chosen.spelled, blur.Column):
			chosen.spelled = append(chosen.spelled, blur.Column)
		case errors.Is(err, errQuantity):
			chosen.spelled = nil
			o = new(*o)
			o.Loss = kernels.MSE
		default:
			return r, err
		}
		l.Restart()
	}
}

// readPlanned reads a frame as the flags say.
func (l *loader) readPlanned(o *Options, chosen *choice) (*frame.Frame, error) {
	l.Sparse = o.Sparse
	if l.Sparse == nil && (o.Pool != "" || o.namesColumns()) {
		l.Sparse = new(o.Pool != "")
	}
	if o.Schema != nil {
		l.expect(o.Schema)
	}
	return format.Read(l.Env, &input.Request{Path: o.Path, Plan: o.withWeightColumn(chosen.plan(o))})
}

func (l *loader) readChosen(o *Options, chosen *choice) (*reading, error) {
	f, err := l.readPlanned(o, chosen)
	if err != nil {
		return nil, err
	}
	r := &reading{Frame: f, bound: binding{inputs: chosen.inputs}}
	r.bound.targets, err = chooseTargets(f, chosen.targets)
	if err != nil {
		return nil, err
	}
	if err := l.dropUntargeted(f, r.bound.targets); err != nil {
		return nil, err
	}
	for _, j := range chosen.categorical {
		if err := l.categorise(f, j, nil); err != nil {
			return nil, err
		}
	}
	r.loss, err = l.chooseLoss(f, r.bound.targets, o)
	return r, err
}

// expect has files read for a schema.
func (l *loader) expect(s *schema.Schema) {
	l.Schema = s
	l.Sparse = new(s.Lists != nil)
}

// readAs reads a frame with the columns that a schema expects. The request's plan must fill in b.
func (l *loader) readAs(s *schema.Schema, b *binding, r *input.Request) (*frame.Frame, error) {
	l.expect(s)
	f, err := format.Read(l.Env, r)
	if err != nil {
		return nil, err
	}
	if err := l.dropUntargeted(f, b.targets); err != nil {
		return nil, err
	}
	columns := slices.Concat(s.Inputs, s.Targets)
	for i, j := range slices.Concat(b.inputs, b.targets) {
		if j < 0 || columns[i].Categories == nil {
			continue
		}
		if err := l.categorise(f, j, nil); err != nil {
			return nil, err
		}
		if f.Columns[j].TooMany {
			return nil, fmt.Errorf("%s: the column %q has over %d different values, too many for the model's",
				f.Source, columns[i].Name, f.Columns[j].MostWords())
		}
	}
	return f, nil
}

// loadWhole returns the set of a path's rows, as the data set's schema says.
func (l *loader) loadWhole(d *Dataset, r *input.Request) (*sampler.Set, error) {
	if d.Schema.IsChess() {
		return l.loadWholePositions(d, r.Path)
	}
	var b binding
	r.Plan = b.plan(d.Schema, !l.EveryRow)
	if !l.EveryRow {
		r.Plan = withStoredWeightColumn(d.Schema, r.Plan)
	}
	f, err := l.readAs(d.Schema, &b, r)
	if err != nil {
		return nil, err
	}
	unknown, err := l.dropUnknownClasses(f, d.Schema, b.targets)
	if err != nil {
		return nil, err
	}
	found, err := l.examine(f, d.Schema, b)
	if err != nil {
		return nil, err
	}
	samples, err := l.encode(f, d.Schema, b, found)
	if err == nil {
		err = l.weighScored(f, d.Schema, &samples)
	}
	d.Fingerprint = sampler.Mix(d.Fingerprint, found.Fingerprint)
	d.Copies = f.Copies
	set := sampler.Whole(samples)
	set.UnknownClass = unknown
	return set, err
}
