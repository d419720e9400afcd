// Package input gives a reader its files, found and unpacked, and the environment that it reads them in.
package input

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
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
	// Parts, if it is set, has all that is read of the path.
	Parts Opener
	// Memory is the most bytes to hold in memory. The rest is mapped from a temporary file.
	Memory int
	// LegacyRules reads as the first two releases did, for a run that they started: shards are
	// in text order, dates in text are words, and chess positions are held out singly.
	LegacyRules bool
}

// The marks of decimals that a user can name.
const (
	DecimalPoint = "point"
	DecimalComma = "comma"
)

// An Env is all that a reader knows beside its files: the user's settings, and what the rows are for.
type Env struct {
	*frame.Store
	Source
	Schema   *schema.Schema // that the files are read for, once there is one
	Sparse   *bool          // whether LIBSVM rows stay lists, if that is settled
	EveryRow bool           // the rows are to be predicted, so none is left out
	Copied   frame.Copying  // the columns whose text is wanted
}

// A Request is for the frame of a path.
type Request struct {
	Path string
	Test bool // of a format that holds a training and a test set, take the second
	Plan frame.Planner
}

// Element is the type for numbers that have no type of their own.
func (env *Env) Element() simd.Element {
	if env.Float64 {
		return simd.Float64
	}
	return simd.Float32
}

// MissingWords returns the user's words for a missing value, or else the model's. It is nil for the usual ones.
func (env *Env) MissingWords() []string {
	if env.Missing == nil && env.Schema != nil {
		return env.Schema.Origin.Missing
	}
	return env.Missing
}
