package dataset

import (
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// encode makes a frame into samples, which use its memory where they can. The frame is then spent.
func (l *loader) encode(
	f *frame.Frame, s *schema.Schema, b binding, found *survey,
) (samples kernels.Samples, err error) {
	weights, err := l.givenWeights(f)
	if err != nil {
		return samples, err
	}
	var targets simd.Table
	if b.targets != nil {
		targets, err = l.encodeTargets(f, s, b.targets)
		if err != nil {
			return samples, err
		}
	}
	if s.Lists != nil {
		samples.X = f.Tables[0]
		samples.Sparse, err = l.encodeLists(f, s.Lists)
	} else {
		var records simd.Table
		records, err = l.inputTable(f, s, b, found)
		samples = s.RecordSamples()(records)
	}
	samples.GivenWeights = weights
	samples.Y = targets
	samples.YScale = s.TargetScaling()
	return samples, err
}

func (l *loader) inputTable(f *frame.Frame, s *schema.Schema, b binding, found *survey) (x simd.Table, err error) {
	table, plain := &f.Tables[0], true
	for i, j := range b.inputs {
		inPlace := j >= 0 && j == b.inputs[0]+i && j < table.Columns
		plain = plain && inPlace && s.Inputs[i].Categories == nil && found.Summaries[j].Missing == 0
	}
	width := s.RecordWidth()
	switch {
	case plain && width == len(b.inputs):
		return table.View(b.inputs[0], width), nil
	case width <= table.Columns && table.Element != simd.Uint8:
		x = table.View(0, width)
	default:
		if x, err = l.NewTable(f.Source, max(table.Element, simd.Float32), f.Rows, width); err != nil {
			return x, err
		}
	}
	return x, l.encodeInputs(f, s, b.inputs, &x)
}

// recodings lists, for each text column, where its words are among the schema's categories.
func recodings(f *frame.Frame, columns []schema.Column, sources []int) [][]int {
	all := make([][]int, len(columns))
	for i, j := range sources {
		if j >= 0 && columns[i].Categories != nil {
			all[i] = literal.NewLookup(columns[i].Categories).All(f.Columns[j].Words)
		}
	}
	return all
}

func (l *loader) encodeInputs(f *frame.Frame, s *schema.Schema, sources []int, dst *simd.Table) error {
	recoded := recodings(f, s.Inputs, sources)
	_, err := frame.EachBlock(l, f, func(lo, hi int) (bool, error) {
		row, encoded := make([]float64, len(f.Columns)), make([]float64, dst.Columns)
		for i := lo; i < hi; i++ {
			f.EachTable(func(t *simd.Table, first int) { t.Read(row[first:], i) })
			rest := encoded
			for k, j := range sources {
				x := 0.0
				if j >= 0 {
					x = row[j]
				}
				if recoded[k] != nil && x >= 0 {
					x = float64(recoded[k][int(x)])
				} else if j < 0 && s.Inputs[k].Categories != nil {
					x = float64(slices.Index(s.Inputs[k].Categories, "0"))
				}
				rest = s.Inputs[k].Put(rest, x)
			}
			dst.Write(i, encoded)
		}
		return true, nil
	})
	return err
}

func (l *loader) encodeTargets(f *frame.Frame, s *schema.Schema, sources []int) (simd.Table, error) {
	width, element := len(sources), simd.Float32
	if s.OneHot() {
		width = 1
	}
	if s.Classes() == nil {
		table, _ := f.Locate(sources[0])
		element = max(element, table.Element)
	}
	classes := recodings(f, s.Targets, sources)[0]
	dst, err := l.NewTable(f.Source, element, f.Rows, width)
	if err != nil {
		return dst, err
	}
	_, err = frame.EachBlock(l, f, func(lo, hi int) (bool, error) {
		limit := math.Inf(1)
		if s.Loss.OfSigmoids() {
			limit = 1
		}
		isBounded := !s.Loss.OfNumbers()
		oneHot := s.OneHot()
		for i, row := range f.Scan(sources, lo, hi) {
			switch {
			case classes != nil && classes[int(row[0])] < 0:
				return false, fmt.Errorf("%s: the class %.60q is not one of the model's: %s",
					f.Source, f.Columns[sources[0]].Words[int(row[0])], frame.Abridged(s.Classes()))
			case classes != nil:
				row[0] = float64(classes[int(row[0])])
			case oneHot:
				row[0] = float64(hotColumn(row))
			}
			if isBounded && (slices.Min(row) < 0 || slices.Max(row) > limit) {
				return false, fmt.Errorf("%s, row %d: the targets do not suit the loss %s",
					f.Source, f.Original(i)+1, s.Loss)
			}
			dst.Write(i, row[:width])
		}
		return true, nil
	})
	return dst, err
}
