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

	"github.com/convoy/convoy/internal/sheet"
	"github.com/convoy/convoy/mlp/internal/dataset"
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
	write := func(text []byte) error {
		return r.team.Busy(func() error {
			_, err := w.Write(text)
			return err
		})
	}
	if isRoot {
		err = write(f.header())
	}
	// Ranks take blocks in turn, so that rank 0 can write as they go.
	rows := c.Data.Test.Rows()
	block := max(1<<16/c.Data.Schema.ValueWidth(), 1)
	block = min(block, (rows+r.workers()-1)/r.workers())
	for lo := 0; lo < rows && err == nil; lo += block {
		var text []byte
		from := r.first + lo/block%r.workers()
		if from == r.team.Rank() {
			r.run(func() { text, err = f.format(lo, min(lo+block, rows)) })
		}
		if err == nil && from > 0 {
			text = passTextToRoot(r.team, from, text)
		}
		if err == nil && isRoot {
			err = write(text)
		}
	}
	return err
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
}

func newFormatter(r *Runner, c CSV) *formatter {
	f := &formatter{CSV: c, runner: r}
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
	if f.Data.Copies != nil {
		names = afterKept(f.Data.Copies.Names, names)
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
	for k := range f.Data.Copies.Names {
		kept := string(f.Data.Copies.Cell(row, k))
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

// format returns the lines of rows [lo, hi).
func (f *formatter) format(lo, hi int) (text []byte, err error) {
	classes := make([]int, hi-lo)
	var values []float64
	width := 0
	if f.Probabilities || f.labels == nil {
		width = f.Data.Schema.ValueWidth()
		values = make([]float64, (hi-lo)*width)
	}
	if row := f.runner.predictor.Predict(f.Data.Test, lo, hi, f.runner.threads, classes, values); row >= 0 {
		return nil, model.Overflow(row)
	}
	for i, class := range classes {
		if f.Data.Copies != nil {
			text = f.appendKept(text, lo+i)
		}
		if f.labels != nil {
			text = append(text, f.labels[class]...)
			text = append(text, ',')
		}
		for j := range width {
			text = strconv.AppendFloat(text, values[i*width+j], 'g', -1, f.bitsOf(j))
			text = append(text, ',')
		}
		text[len(text)-1] = '\n'
	}
	return text, nil
}

// bitsOf gives all digits to a target, such as a time, that varies little about a large mean.
func (f *formatter) bitsOf(target int) int {
	if f.labels == nil && f.Data.Schema.Targets[target].NeedsFloat64() {
		return 64
	}
	return f.Bits
}
