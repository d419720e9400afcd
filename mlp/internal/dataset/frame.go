package dataset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A frame is the content of a data set's files, before any preprocessing.
// Its columns run through its tables in turn. A missing value is NaN.
type frame struct {
	header
	tables  []simd.Table
	rows    int
	dropped []int // the rows that were removed, in order
	hasTest bool  // its files hold a test set beside the training set
	missing literal.MissingWords
	copies  *Copies
}

// A header describes the columns of a file or frame.
type header struct {
	source  string // for messages
	columns []column
	named   bool          // otherwise a column's name is its position, from 1
	numeric bool          // the format has no text, so categories are numbers
	sparse  bool          // a column that the file does not mention is zero
	lists   schema.Format // of the entries, if rows are lists of those
	entries *schema.Entries
	targets []int  // where the format says which they are
	lacks   string // the part of the format that would hold the targets, if it is absent

	dateOrder   string // of day and month, if it is known
	copied      []int  // the columns whose text is wanted
	copiedNames []string
}

type column struct {
	name string
	kind literal.Kind
	unit literal.TimeUnit // if it holds times

	// What the format or the first rows say.
	integer   bool // stored as an integer type
	lossless  bool // stored as floats, which its table holds exactly
	nested    bool // its cells are lists or records
	boolean   bool // stored as true or false
	index     bool // it labels the rows, so it is not used unless it is named
	partition bool // its values are in the names of folders
	wide      bool // its numbers need float64
	fractions bool // some of its numbers are not whole
	padded    bool // some of its numbers have leading zeros

	// What the plan says.
	asked   bool            // named in --categorical
	bound   bool            // to a column of a model
	spelled bool            // its numbers are labels, which must keep all their digits
	copied  bool            // its text is wanted
	widened bool            // the model spells a float32 category with all the digits of a float64
	known   *literal.Lookup // if set, other words are not kept

	// What the rows say.
	changes    int      // of its kind
	triedTimes bool     // it has been read as times
	mixed      error    // it has both numbers and words, which is this error unless they are identifiers
	words      []string // of a text column, whose cells are indices into them
	tooMany    bool     // the words were too many to keep
	seen       *distinctValues
}

// A planner sees a file's header, with a guess of each column's kind, before its rows are read.
// It settles what it knows, and returns which columns' kinds the rows must not change.
type planner func(h *header) (settled []bool, err error)

func numbered(n int) []column {
	columns := make([]column, n)
	for j := range columns {
		columns[j].name = strconv.Itoa(j + 1)
	}
	return columns
}

// finder returns a function that finds a column by name, in any letter case if there is no exact match, or returns -1.
func (h *header) finder() func(name string) int {
	exact, folded := make(map[string]int, len(h.columns)), make(map[string]int, len(h.columns))
	for j, c := range slices.Backward(h.columns) {
		exact[c.name], folded[literal.Fold(c.name)] = j+1, j+1
	}
	return func(name string) int {
		if j := exact[name]; j > 0 {
			return j - 1
		}
		return folded[literal.Fold(name)] - 1
	}
}

// choose resolves the names or positions that the user gave for a flag.
func (h *header) choose(flag string, names []string) ([]int, error) {
	var chosen []int
	find := h.finder()
	for _, name := range names {
		j := find(name)
		if position, err := strconv.Atoi(name); j < 0 && err == nil && position != 0 {
			j = position - 1
			if position < 0 {
				j = len(h.columns) + position
			}
		}
		if j < 0 || j >= len(h.columns) {
			return nil, fmt.Errorf("%s: %s: there is no column %q; %s", h.source, flag, name, h.listing())
		}
		if !slices.Contains(chosen, j) {
			chosen = append(chosen, j)
		}
	}
	return chosen, nil
}

func (h *header) listing() string {
	if !h.named {
		return fmt.Sprintf("the columns have no names, and are numbered 1 to %d", len(h.columns))
	}
	var names []string
	for _, c := range h.columns {
		names = append(names, c.name)
	}
	return "the columns are " + abridged(names)
}

func abridged(items []string) string {
	const shown = 12
	var quoted []string
	for _, item := range items[:min(shown, len(items))] {
		quoted = append(quoted, fmt.Sprintf("%.40q", item))
	}
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(items)-shown)
	}
	return strings.Join(quoted, ", ")
}

// locate returns the table that holds a column, and its place there.
func (f *frame) locate(j int) (*simd.Table, int) {
	t := 0
	for ; j >= f.tables[t].Columns; t++ {
		j -= f.tables[t].Columns
	}
	return &f.tables[t], j
}

// cells returns a function that reads one column.
func (f *frame) cells(j int) func(row int) float64 {
	table, at := f.locate(j)
	return func(row int) float64 { return table.At(row, at) }
}

// eachTable visits the tables with the number of their first column.
func (f *frame) eachTable(visit func(t *simd.Table, first int)) {
	first := 0
	for i := range f.tables {
		visit(&f.tables[i], first)
		first += f.tables[i].Columns
	}
}

// moveRows moves n rows up.
func (f *frame) moveRows(to, from, n int) {
	for i := 0; to != from && i < len(f.tables); i++ {
		copy(f.tables[i].RowBytes(to, to+n), f.tables[i].RowBytes(from, from+n))
	}
}

func (f *frame) truncate(rows int) {
	f.rows = rows
	for i := range f.tables {
		f.tables[i].Rows = rows
	}
}

// eachBlock is each over blocks of rows. The blocks do not depend on the group, so sums over them do not either.
func eachBlock[R any](g Group, f *frame, task func(lo, hi int) (R, error)) ([]R, error) {
	const mostBlocks, leastCells = 128, 1 << 18
	rows := max((f.rows+mostBlocks-1)/mostBlocks, leastCells/len(f.columns), 256)
	return each(g, (f.rows+rows-1)/rows, func(i int, _ *worker) (R, error) {
		return task(i*rows, min((i+1)*rows, f.rows))
	})
}

// reader returns a function that reads some columns of a row, into a slice that it reuses.
func (f *frame) reader(columns []int) func(row int) []float64 {
	var runs []simd.Table // of neighbouring columns
	for i, j := range columns {
		if table, at := f.locate(j); i > 0 && at > 0 && j == columns[i-1]+1 {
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

// expectText has a column read as text, or as numbers that become text later if the format has no other.
func (h *header) expectText(j int) {
	c := &h.columns[j]
	c.kind = literal.Text
	c.unit = ""
	if h.numeric {
		c.kind = literal.Numbers
	}
}

// expectSpelling has a column of labels read with all their digits, as far as the format allows.
func (h *header) expectSpelling(j int) {
	h.expectText(j)
	c := &h.columns[j]
	c.spelled = true
	c.wide = true
	if h.sparse && slices.Contains(h.targets, j) { // a LIBSVM label is text in the file
		c.kind = literal.Text
	}
}

func (f *frame) holdsBytes(j int) bool {
	table, _ := f.locate(j)
	return table.Element == simd.Uint8
}
