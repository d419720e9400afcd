// Package data reads users' files into samples that a device can train on.
// It serves packages mlp and train, and is not meant for other programs.
//
// A reader for each format makes a frame of raw columns. The frame is surveyed, a
// [Schema] is fitted to its training rows or taken from a model, and the frame is
// encoded by that schema. The processes of a [Group] share this work and its result.
package data

import (
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/kernels"
)

// A Source says where rows are, how they are written and how to hold them.
type Source struct {
	// Path is a file, a folder or a pattern. Empty means the built-in sine set.
	Path      string
	Header    *bool    // nil works it out
	Decimal   string   // DecimalPoint or DecimalComma; empty works it out
	DateOrder string   // DayFirst or MonthFirst; empty works it out
	Missing   []string // the words for a missing value; nil: the model's, or else the usual ones
	Float64   bool     // keep all the digits of numbers in text
	// Memory is the most bytes to hold in memory. The rest is mapped from a temporary file.
	Memory int
	// LegacyRules reads as the first two releases did, for a run that they started: shards are
	// in text order, dates in text are words, and chess positions are held out singly.
	LegacyRules bool
}

// Options are the choices for training. Columns are named, or numbered from 1.
type Options struct {
	Source
	Test                         string
	Targets, Ignore, Categorical []string
	Loss                         kernels.Loss // empty chooses by the targets
	Normalize                    bool
	Sparse                       *bool  // whether LIBSVM rows stay lists; nil: if that is faster
	Pool                         string // of a row's list: "sum" or "mean"; empty: sum
	VariantBy                    string
	Validation                   Validation
	Seed                         uint64

	// Outputs is the width of the network's last layer, and Schema its preprocessing, if they are fixed already.
	Outputs int
	Schema  *Schema
	// NewTargets keeps just the inputs of Schema. FixedInputs says that their weights cannot change.
	NewTargets, FixedInputs bool
}

// A Dataset is loaded data. A set that it lacks is nil.
type Dataset struct {
	Schema                  *Schema
	Train, Validation, Test *Set
	// Copies has the columns that were asked for, of every row in Test.
	Copies *Copies
	// Revived lists the network's inputs that were constant for the schema that was given, and vary in this data.
	Revived []int
	// Notes say what was decided, and Warnings what may be wrong, a line each.
	Notes, Warnings []string
	// Fingerprint is a hash of the values read.
	Fingerprint uint64

	loader *loader
}

// Close releases the sets' memory.
func (d *Dataset) Close() { d.loader.close() }

func load(g Group, source Source, fill func(*loader, *Dataset) error) (*Dataset, error) {
	l := &loader{Group: g, Source: source, budget: source.Memory}
	d := &Dataset{loader: l}
	if err := fill(l, d); err != nil {
		l.close()
		return nil, err
	}
	l.closeFiles()
	d.Notes = l.notes
	d.Warnings = l.warnings
	return d, nil
}

// Load reads data for training. All of the group call it.
func Load(g Group, o *Options) (*Dataset, error) {
	return load(g, o.Source, func(l *loader, d *Dataset) error {
		l.scores = o.Targets
		if o.Validation.Group != "" {
			l.copied = copying{"--val-group", []string{o.Validation.Group}}
		}
		hasTest, err := l.loadTraining(d, o)
		if err != nil {
			return err
		}
		l.copied = copying{}
		if o.Validation.Path != "" {
			d.Validation, err = l.loadWhole(d, &request{path: o.Validation.Path})
			if err != nil {
				return err
			}
		}
		if o.Test != "" {
			d.Test, err = l.loadWhole(d, &request{path: o.Test, test: true})
		} else if hasTest {
			d.Test, err = l.loadWhole(d, &request{path: o.Path, test: true})
		}
		return err
	})
}

// ForScoring reads the rows that have targets into Test, as the schema says.
func ForScoring(g Group, source Source, s *Schema) (*Dataset, error) {
	return load(g, source, func(l *loader, d *Dataset) (err error) {
		d.Schema = s
		d.Test, err = l.loadWhole(d, &request{path: source.Path, test: true})
		return err
	})
}

// ForPredicting reads every row's inputs into Test, as the schema says, and the columns to keep into Copies.
func ForPredicting(g Group, source Source, s *Schema, keep []string) (*Dataset, error) {
	return load(g, source, func(l *loader, d *Dataset) (err error) {
		l.everyRow = true
		l.copied = copying{"--keep", keep}
		d.Schema = s
		d.Test, err = l.loadWhole(d, &request{path: source.Path, test: true})
		return err
	})
}

// A reading is a frame for training, with its columns' parts settled.
type reading struct {
	*frame
	bound binding
	loss  kernels.Loss // if the targets are yet to be fitted
}

func (l *loader) loadTraining(d *Dataset, o *Options) (hasTest bool, err error) {
	if o.Schema != nil && o.Schema.IsChess() {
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
	rows, err := l.chooseSplit(r.frame, o, nil)
	if err != nil {
		return false, err
	}
	found, err := l.survey(r.frame, rows)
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
	d.Schema.Origin.Missing = l.missingWords()
	if r.dateOrder != "" {
		d.Schema.Origin.DateOrder = r.dateOrder
	}
	samples, err := l.encode(r.frame, d.Schema, r.bound, found)
	d.Fingerprint = found.Fingerprint
	d.divide(samples, rows)
	return r.hasTest, err
}

func (l *loader) missingWords() []string {
	if l.Missing == nil && l.schema != nil {
		return l.schema.Origin.Missing
	}
	return l.Missing
}

func (d *Dataset) divide(samples kernels.Samples, rows split) {
	d.Train = &Set{Samples: samples, split: rows}
	if rows.held > 0 {
		d.Validation = &Set{Samples: samples, split: rows, heldOut: true}
	}
	for _, s := range rows.spans {
		d.Fingerprint = mix(mix(d.Fingerprint, uint64(s.start)), uint64(s.end))
	}
}

// readNew reads a frame whose targets are yet to be fitted. A column of numbers
// that turns out to hold labels is read again if that has changed any of them.
func (l *loader) readNew(o *Options) (*reading, error) {
	var chosen choice
	for {
		r, err := l.readChosen(o, &chosen)
		blur, isBlur := errors.AsType[blurError](err)
		switch {
		case isBlur && !slices.Contains(chosen.spelled, blur.column):
			chosen.spelled = append(chosen.spelled, blur.column)
		case errors.Is(err, errQuantity):
			chosen.spelled = nil
			o = new(*o)
			o.Loss = kernels.MSE
		default:
			return r, err
		}
		l.restart()
	}
}

func (l *loader) readChosen(o *Options, chosen *choice) (*reading, error) {
	l.sparse = o.Sparse
	if l.sparse == nil && (o.Pool != "" || o.namesColumns()) {
		l.sparse = new(o.Pool != "")
	}
	if o.Schema != nil {
		l.expect(o.Schema)
	}
	f, err := l.read(&request{path: o.Path, plan: chosen.plan(o)})
	if err != nil {
		return nil, err
	}
	r := &reading{frame: f, bound: binding{inputs: chosen.inputs}}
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
func (l *loader) expect(s *Schema) {
	l.schema = s
	l.sparse = new(s.Lists != nil)
}

// readAs reads a frame with the columns that a schema expects. The request's plan must fill in b.
func (l *loader) readAs(s *Schema, b *binding, r *request) (*frame, error) {
	l.expect(s)
	f, err := l.read(r)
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
		if f.columns[j].tooMany {
			return nil, fmt.Errorf("%s: the column %q has over %d different values, too many for the model's",
				f.source, columns[i].Name, maxWords)
		}
	}
	return f, nil
}

// loadWhole returns the set of a path's rows, as the data set's schema says.
func (l *loader) loadWhole(d *Dataset, r *request) (*Set, error) {
	if d.Schema.IsChess() {
		return l.loadWholePositions(d, r.path)
	}
	var b binding
	r.plan = b.plan(d.Schema, !l.everyRow)
	f, err := l.readAs(d.Schema, &b, r)
	if err != nil {
		return nil, err
	}
	unknown, err := l.dropUnknownClasses(f, d.Schema, b.targets)
	if err != nil {
		return nil, err
	}
	found, err := l.survey(f, split{rows: f.rows})
	if err != nil {
		return nil, err
	}
	if err := l.warnOfDrift(f, d.Schema, b, found); err != nil {
		return nil, err
	}
	samples, err := l.encode(f, d.Schema, b, found)
	d.Fingerprint = mix(d.Fingerprint, found.Fingerprint)
	d.Copies = f.copies
	set := Whole(samples)
	set.UnknownClass = unknown
	return set, err
}
