package train

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/convoy/convoy/internal/sheet"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A formatter turns predictions into CSV.
type formatter struct {
	*application
	header     []byte
	labels     []string // as fields
	withValues bool
}

func newFormatter(a *application, probabilities bool) (*formatter, error) {
	s := a.Schema
	f := &formatter{application: a, withValues: probabilities || s.Classes() == nil}
	var names []string
	for i, c := range s.Targets {
		switch {
		case s.Named && (s.Classes() == nil || len(s.Targets) == 1):
			names = append(names, c.Name)
		case s.Classes() == nil && len(s.Targets) > 1:
			names = append(names, fmt.Sprint("prediction_", i+1))
		case i == 0:
			names = append(names, "prediction")
		}
	}
	for _, class := range s.Classes() {
		f.labels = append(f.labels, field(class))
		if probabilities {
			names = append(names, "p_"+class)
		}
	}
	if probabilities && (s.Loss.OfNumbers() || s.IsChess()) {
		return nil, UsageError{errors.New("--probabilities is for a model of classes, and this one predicts numbers")}
	}
	if a.Copies != nil {
		names = afterKept(a.Copies.Names, names)
	}
	for i, name := range names {
		names[i] = field(name)
	}
	f.header = []byte(strings.Join(names, ",") + "\n")
	return f, nil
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
	for k := range f.Copies.Names {
		cell := string(f.Copies.Cell(row, k))
		if strings.Contains(cell, ",") && decimalComma.MatchString(cell) { // a number, and no formula
			text = strconv.AppendQuote(text, cell)
		} else {
			text = append(text, field(cell)...)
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

func (f *formatter) format(lo, hi int) (text []byte, err error) {
	width := f.Schema.ValueWidth()
	classes, values := make([]int, hi-lo), []float64(nil)
	if f.withValues {
		values = make([]float64, (hi-lo)*width)
	}
	if row := f.predictor.Predict(f.Test, lo, hi, f.threads, classes, values); row >= 0 {
		return nil, model.Overflow(row)
	}
	for i, class := range classes {
		if f.Copies != nil {
			text = f.appendKept(text, lo+i)
		}
		if f.labels != nil {
			text = append(append(text, f.labels[class]...), ',')
		}
		for j := 0; j < width && f.withValues; j++ {
			text = append(strconv.AppendFloat(text, values[i*width+j], 'g', -1, f.bitsOf(j)), ',')
		}
		text[len(text)-1] = '\n'
	}
	return text, nil
}

// bitsOf gives all digits to a target, such as a time, that varies little about a large mean.
func (f *formatter) bitsOf(j int) int {
	if f.labels == nil && f.Schema.Targets[j].NeedsFloat64() {
		return 64
	}
	return f.bits
}
