package inference

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/sheet"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A CSV says what is written of each row's prediction.
type CSV struct {
	Data          *dataset.Dataset // whose test set has the rows
	Probabilities bool
	Bits          int // of the model's numbers
}

// WriteCSV writes, on rank 0, a header and then a line for each row.
func (r *Runner) WriteCSV(w io.Writer, c CSV) (err error) {
	f := newFormatter(r, c)
	isRoot := r.team.Rank() == 0
	if isRoot {
		err = r.write(w, f.header())
	}
	// Ranks take blocks in turn, so that rank 0 can write as they go.
	rows := c.Data.Test.Rows()
	block := min(f.mostRows(), (rows+r.workers()-1)/r.workers())
	for lo := 0; lo < rows && err == nil; lo += block {
		var text []byte
		from := r.first + lo/block%r.workers()
		if from == r.team.Rank() {
			overflow := -1
			r.run(func() { text, overflow = f.appendRows(f.text[:0], lo, min(lo+block, rows)) })
			f.text = text
			if overflow >= 0 {
				return model.Overflow(overflow)
			}
		}
		if from > 0 {
			text = passTextToRoot(r.team, from, text)
		}
		if isRoot {
			err = r.write(w, text)
		}
	}
	return err
}

func (r *Runner) write(w io.Writer, text []byte) error {
	return r.team.Busy(func() error {
		_, err := w.Write(text)
		return err
	})
}

func passTextToRoot(team *spmd.Team, from int, text []byte) []byte {
	length := []int{len(text)}
	ranks.PassToRoot(team, from, length)
	if team.Rank() == 0 {
		text = make([]byte, length[0])
	}
	ranks.PassToRoot(team, from, text)
	return text
}

// A formatter turns predictions into CSV.
type formatter struct {
	CSV
	runner *Runner
	labels []string // the classes, as fields

	// The rows at hand, and memory for their lines.
	set    *sampler.Set
	copies *frame.Copies
	text   []byte
	parts  []part // by thread
}

// mostRows returns how many are predicted at once.
func (f *formatter) mostRows() int { return max(1<<16/f.Data.Schema.ValueWidth(), 1) }

func newFormatter(r *Runner, c CSV) *formatter {
	f := &formatter{CSV: c, runner: r, set: c.Data.Test, copies: c.Data.Copies}
	f.parts = make([]part, max(r.threads, 1))
	for _, class := range c.Data.Schema.Classes() {
		f.labels = append(f.labels, field(class))
	}
	return f
}

func (f *formatter) header() []byte {
	s := f.Data.Schema
	classes := s.Classes()
	var names []string
	for i, c := range s.Targets {
		switch {
		case s.Named && (classes == nil || len(s.Targets) == 1):
			names = append(names, c.Name)
		case classes == nil && len(s.Targets) > 1:
			names = append(names, fmt.Sprint("prediction_", i+1))
		case i == 0:
			names = append(names, "prediction")
		}
	}
	if f.Probabilities {
		for _, class := range classes {
			names = append(names, "p_"+class)
		}
	}
	if f.copies != nil {
		names = afterKept(f.copies.Names, names)
	}
	for i, name := range names {
		names[i] = field(name)
	}
	return []byte(strings.Join(names, ",") + "\n")
}

// afterKept joins the names of the kept columns and of the predictions, which give way if they are the same.
func afterKept(kept, predicted []string) []string {
	names := slices.Clone(kept)
	for _, name := range predicted {
		for slices.Contains(kept, name) {
			name = "predicted_" + name
		}
		names = append(names, name)
	}
	return names
}

var decimalComma = regexp.MustCompile(`^[-+][\d.]*,\d+$`)

// appendKept appends a row's kept cells, each followed by a comma.
func (f *formatter) appendKept(text []byte, row int) []byte {
	for k := range f.copies.Names {
		kept := string(f.copies.Cell(row, k))
		if strings.Contains(kept, ",") && decimalComma.MatchString(kept) { // a number, and no formula
			text = strconv.AppendQuote(text, kept)
		} else {
			text = append(text, field(kept)...)
		}
		text = append(text, ',')
	}
	return text
}

// field quotes text for CSV.
func field(text string) string {
	text = sheet.Inert(text)
	if !strings.ContainsAny(text, ",\"\r\n") && strings.TrimSpace(text) == text {
		return text
	}
	var b bytes.Buffer
	_ = csv.NewWriter(&b).WriteAll([][]string{{text}}) // a buffer cannot fail
	return strings.TrimSuffix(b.String(), "\n")
}

// A part is one thread's rows: their predictions, and then their lines. Its memory is used again.
type part struct {
	classes  []int
	values   []float64
	text     []byte
	overflow int // the first row whose outputs did, or -1
}

// appendRows appends the lines of rows [lo, hi). It also returns the first row whose outputs overflowed, or -1.
// Threads share the writing of numbers too, which takes longer than a small network does.
func (f *formatter) appendRows(text []byte, lo, hi int) (_ []byte, overflow int) {
	const leastRows = 16
	parts := f.parts[:max(1, min(len(f.parts), (hi-lo)/leastRows))]
	fill := func(i int) {
		first, end := ranks.EvenShare(hi-lo, i, len(parts))
		f.fill(&parts[i], lo+first, lo+end)
	}
	var others sync.WaitGroup
	for i := 1; i < len(parts); i++ {
		others.Go(func() { fill(i) })
	}
	fill(0)
	others.Wait()
	for i := range parts {
		if parts[i].overflow >= 0 {
			return nil, parts[i].overflow
		}
		text = append(text, parts[i].text...)
	}
	return text, -1
}

// fill makes a part of rows [lo, hi).
func (f *formatter) fill(p *part, lo, hi int) {
	p.classes = slices.Grow(p.classes[:0], hi-lo)[:hi-lo]
	width := 0
	if f.Probabilities || f.labels == nil {
		width = f.Data.Schema.ValueWidth()
		p.values = slices.Grow(p.values[:0], (hi-lo)*width)[:(hi-lo)*width]
	}
	p.overflow = f.runner.predictor.Predict(f.set, lo, hi, 1, p.classes, p.values)
	if p.overflow >= 0 {
		return
	}
	text := p.text[:0]
	for i, class := range p.classes {
		if f.copies != nil {
			text = f.appendKept(text, lo+i)
		}
		if f.labels != nil {
			text = append(text, f.labels[class]...)
			text = append(text, ',')
		}
		for j := range width {
			text = strconv.AppendFloat(text, p.values[i*width+j], 'g', -1, f.bitsOf(j))
			text = append(text, ',')
		}
		text[len(text)-1] = '\n'
	}
	p.text = text
}

// bitsOf gives all digits to a target, such as a time, that varies little about a large mean.
func (f *formatter) bitsOf(target int) int {
	if f.labels == nil && f.Data.Schema.Targets[target].NeedsFloat64() {
		return 64
	}
	return f.Bits
}
