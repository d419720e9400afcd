// Package frame holds the raw columns of a data set, between the readers of files and the fitting of a schema.
//
// The processes of a [Group] fill one [Frame] together, in tables that their [Store]s map.
// A function that takes a group, and a method of a store that makes or fills a table, is called by all of them.
package frame

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Frame is the content of a data set's files, before any preprocessing.
// Its columns run through its tables in turn. A missing value is NaN.
type Frame struct {
	Header
	Tables []simd.Table
	Rows   int
	// Jumps are set if it has parts of a file, and ascend.
	Jumps   []Jump
	Dropped []int // the rows that were removed, in order
	HasTest bool  // its files hold a test set beside the training set
	Missing literal.MissingWords
	Copies  *Copies
}

// A Jump is where a part of a file starts: in a frame, and in the file.
type Jump struct{ Row, InFile int }

// A Header describes the columns of a file or frame.
type Header struct {
	Source  string // for messages
	Columns []Column
	Named   bool          // otherwise a column's name is its position, from 1
	Numeric bool          // the format has no text, so categories are numbers
	Sparse  bool          // a column that the file does not mention is zero
	Lists   schema.Format // of the entries, if rows are lists of those
	Entries *schema.Entries
	Targets []int  // where the format says which they are
	Lacks   string // the part of the format that would hold the targets, if it is absent

	DateOrder   string // of day and month, if it is known
	Copied      []int  // the columns whose text is wanted
	CopiedNames []string
}

// A Column says how a column is read, and what was found in it.
type Column struct {
	Name string
	Kind literal.Kind
	Unit literal.TimeUnit // if it holds times

	// What the format or the first rows say.
	Integer   bool // stored as an integer type
	Lossless  bool // stored as floats, which its table holds exactly
	Nested    bool // its cells are lists or records
	Boolean   bool // stored as true or false
	Index     bool // it labels the rows, so it is not used unless it is named
	Partition bool // its values are in the names of folders
	Wide      bool // its numbers need float64
	Fractions bool // some of its numbers are not whole
	Padded    bool // some of its numbers have leading zeros

	// What the plan says.
	Asked      bool            // named in --categorical
	Embeddable bool            // its categories may be too many for a dense layer
	Weights    bool            // it holds the rows' weights
	Bound      bool            // to a column of a model
	Spelled    bool            // its numbers are labels, which must keep all their digits
	Copied     bool            // its text is wanted
	Widened    bool            // the model spells a float32 category with all the digits of a float64
	Known      *literal.Lookup // if set, other words are not kept

	// What the rows say.
	TriedTimes bool     // it has been read as times
	Mixed      error    // it has both numbers and words, which is this error unless they are identifiers
	Words      []string // of a text column, whose cells are indices into them
	TooMany    bool     // the words were too many to keep
}

// A Planner sees a file's header, with a guess of each column's kind, before its rows are read.
// It settles what it knows, and returns which columns' kinds the rows must not change.
type Planner func(h *Header) (settled []bool, err error)

// Numbered returns n columns that are named by their positions.
func Numbered(n int) []Column {
	columns := make([]Column, n)
	for j := range columns {
		columns[j].Name = strconv.Itoa(j + 1)
	}
	return columns
}

// Finder returns a function that finds a column by name, in any letter case if there is no exact match, or returns -1.
func (h *Header) Finder() func(name string) int {
	exact, folded := make(map[string]int, len(h.Columns)), make(map[string]int, len(h.Columns))
	for j, c := range slices.Backward(h.Columns) {
		exact[c.Name], folded[literal.Fold(c.Name)] = j+1, j+1
	}
	return func(name string) int {
		if j := exact[name]; j > 0 {
			return j - 1
		}
		return folded[literal.Fold(name)] - 1
	}
}

// Choose resolves the names or positions that the user gave for a flag.
func (h *Header) Choose(flag string, names []string) ([]int, error) {
	var chosen []int
	find := h.Finder()
	for _, name := range names {
		j := find(name)
		if position, err := strconv.Atoi(name); j < 0 && err == nil && position != 0 {
			j = position - 1
			if position < 0 {
				j = len(h.Columns) + position
			}
		}
		if j < 0 || j >= len(h.Columns) {
			return nil, fmt.Errorf("%s: %s: there is no column %q; %s", h.Source, flag, name, h.Listing())
		}
		if !slices.Contains(chosen, j) {
			chosen = append(chosen, j)
		}
	}
	return chosen, nil
}

// Listing names the first columns, for a message.
func (h *Header) Listing() string {
	if !h.Named {
		return fmt.Sprintf("the columns have no names, and are numbered 1 to %d", len(h.Columns))
	}
	var names []string
	for _, c := range h.Columns {
		names = append(names, c.Name)
	}
	return "the columns are " + Abridged(names)
}

// Locate returns the table that holds a column, and its place there.
func (f *Frame) Locate(j int) (*simd.Table, int) {
	t := 0
	for ; j >= f.Tables[t].Columns; t++ {
		j -= f.Tables[t].Columns
	}
	return &f.Tables[t], j
}

// Cells returns a function that reads one column.
func (f *Frame) Cells(j int) func(row int) float64 {
	table, at := f.Locate(j)
	return func(row int) float64 { return table.At(row, at) }
}

// EachTable visits the tables with the number of their first column.
func (f *Frame) EachTable(visit func(t *simd.Table, first int)) {
	first := 0
	for i := range f.Tables {
		visit(&f.Tables[i], first)
		first += f.Tables[i].Columns
	}
}

// MoveRows moves n rows up.
func (f *Frame) MoveRows(to, from, n int) {
	for i := 0; to != from && i < len(f.Tables); i++ {
		copy(f.Tables[i].RowBytes(to, to+n), f.Tables[i].RowBytes(from, from+n))
	}
}

// Truncate keeps just the first rows.
func (f *Frame) Truncate(rows int) {
	f.Rows = rows
	for i := range f.Tables {
		f.Tables[i].Rows = rows
	}
}

// EachBlock is [Each] over blocks of rows. The blocks do not depend on the group, so sums over them do not either.
func EachBlock[R any](g Group, f *Frame, task func(lo, hi int) (R, error)) ([]R, error) {
	const mostBlocks, leastCells = 128, 1 << 18
	rows := max((f.Rows+mostBlocks-1)/mostBlocks, leastCells/len(f.Columns), 256)
	return Each(g, (f.Rows+rows-1)/rows, func(i int, _ *Worker) (R, error) {
		return task(i*rows, min((i+1)*rows, f.Rows))
	})
}

// Reader returns a function that reads some columns of a row, into a slice that it reuses.
func (f *Frame) Reader(columns []int) func(row int) []float64 {
	var runs []simd.Table // of neighbouring columns
	for i, j := range columns {
		if table, at := f.Locate(j); i > 0 && at > 0 && j == columns[i-1]+1 {
			runs[len(runs)-1].Columns++
		} else {
			runs = append(runs, table.View(at, 1))
		}
	}
	values := make([]float64, len(columns))
	return func(row int) []float64 {
		rest := values
		for i := range runs {
			runs[i].Read(rest, row)
			rest = rest[runs[i].Columns:]
		}
		return values
	}
}

// ExpectText has a column read as text, or as numbers that become text later if the format has no other.
func (h *Header) ExpectText(j int) {
	c := &h.Columns[j]
	c.Kind = literal.Text
	c.Unit = ""
	if h.Numeric {
		c.Kind = literal.Numbers
	}
}

// ExpectSpelling has a column of labels read with all their digits, as far as the format allows.
func (h *Header) ExpectSpelling(j int) {
	h.ExpectText(j)
	c := &h.Columns[j]
	c.Spelled = true
	c.Wide = true
	if h.Sparse && slices.Contains(h.Targets, j) { // a LIBSVM label is text in the file
		c.Kind = literal.Text
	}
}

// HoldsBytes reports whether a column is stored in bytes, as an image's are.
func (f *Frame) HoldsBytes(j int) bool {
	table, _ := f.Locate(j)
	return table.Element == simd.Uint8
}

// LacksTargets is the error for a file without the part that would hold the targets.
func (h *Header) LacksTargets() error {
	return fmt.Errorf("%s has no targets: it lacks %s", h.Source, h.Lacks)
}

// Any reports whether some cell of a column passes the test.
func (f *Frame) Any(j int, test func(x float64) bool) bool {
	for _, cells := range f.Scan([]int{j}, 0, f.Rows) {
		if test(cells[0]) {
			return true
		}
	}
	return false
}

// A frame of lists has these columns. Its entries are packed end to end, and a row says where its own are.
const (
	StartColumn = iota
	LengthColumn
	LabelColumn
)

// Span returns where a row's entries are, in a frame of lists.
func (f *Frame) Span(row int) (first, end int) {
	record := simd.As[float64](f.Tables[0].Bytes)[row*f.Tables[0].Stride:]
	return int(record[StartColumn]), int(record[StartColumn] + record[LengthColumn])
}

// Unnamed starts the name of a column whose header is empty.
const Unnamed = "(column "
