package dataset

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/convoy/convoy/mlp/internal/format"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// In data that is sorted by class, a small class may lie wholly between two pieces of a sample.
// Bisection finds it: wherever neighbouring pieces differ, the targets halfway between them are read.

// runsIn returns 0 unless the rows within a sample's pieces have far closer targets than distant ones do.
// It then returns the number of classes, or a stand-in for that if the target is a quantity.
func runsIn(d *Dataset, pieces int) int {
	const runsOfQuantity = 16
	y, n := &d.Train.Y, d.Train.Rows()
	if d.Schema.IsChess() {
		return 0
	}
	classes := len(d.Schema.Classes())
	gap := func(i, j int) float64 {
		gap := math.Abs(y.At(i, 0) - y.At(j, 0))
		if classes > 0 {
			return min(gap, 1)
		}
		return gap
	}
	near, far := 0.0, 0.0
	lag := max(n/pieces/8, 1)
	for i := lag; i < n; i++ {
		near += gap(i-lag, i)
		far += gap(i, (i+n/2)%n)
	}
	if 2*near > far || far == 0 {
		return 0
	}
	return cmp.Or(classes, runsOfQuantity)
}

// A probe is a span, and the targets of its rows without repeats in a row.
type probe struct {
	input.Span
	Labels []string
}

// findClasses adds to a sample's pieces one for each class that lies between them. The data set has an earlier sample.
func (b *Blocks) findClasses(g Group, d *Dataset, pieces []input.Span) ([]input.Span, error) {
	if len(d.Schema.Targets) > 1 {
		return pieces, nil
	}
	mostClasses := frame.MaxWords
	if d.Schema.Classes() == nil {
		mostClasses = 100 // more whole numbers than that are a quantity
	}
	probes, err := b.probe(g, d, pieces)
	known := map[string]bool{}
	for _, p := range probes {
		for _, label := range p.Labels {
			known[label] = true
		}
	}
	var gaps [][2]probe
	for k := 1; k < len(probes); k++ {
		gaps = append(gaps, [2]probe{probes[k-1], probes[k]})
	}
	const rowsInProbe = 8
	length := int64(rowsInProbe/b.gauge.RowsPerByte) + 1
	left := int64(1 << 15) // probes
	if b.gauge.Unpacking > 0 {
		left = min(left, 1<<28/max(b.gauge.Grain, 1))
	}
	for err == nil && len(known) <= mostClasses {
		gaps = slices.DeleteFunc(gaps, func(gap [2]probe) bool { return !mayHideClass(gap[0], gap[1]) })
		gaps = gaps[:min(int64(len(gaps)), left)]
		left -= int64(len(gaps))
		if len(gaps) == 0 {
			break
		}
		var middles []input.Span
		for _, gap := range gaps {
			start, end := gap[0].End, gap[1].Start
			margin := max(end-start-length, 0) / 2
			middles = append(middles, input.Span{Start: start + margin, End: end - margin})
		}
		probes, err = b.probe(g, d, middles)
		var halves [][2]probe
		for k, middle := range probes {
			halves = append(halves, [2]probe{gaps[k][0], middle}, [2]probe{middle, gaps[k][1]})
			if slices.ContainsFunc(middle.Labels, func(label string) bool { return !known[label] }) {
				pieces = append(pieces, middle.Span)
			}
			for _, label := range middle.Labels {
				known[label] = true
			}
		}
		gaps = halves
	}
	slices.SortFunc(pieces, func(a, b input.Span) int { return cmp.Compare(a.Start, b.Start) })
	return pieces, err
}

// mayHideClass reports whether another class may lie between two probes. None does between 3 and 4, nor beside 3.5.
func mayHideClass(before, after probe) bool {
	if before.End >= after.Start || before.Labels == nil || after.Labels == nil {
		return false
	}
	last, first := before.Labels[len(before.Labels)-1], after.Labels[0]
	x, errOfLast := strconv.ParseFloat(last, 64)
	y, errOfFirst := strconv.ParseFloat(first, 64)
	if errOfLast != nil || errOfFirst != nil {
		return last != first
	}
	return math.Abs(x-y) > 1 && !literal.NotWhole(x) && !literal.NotWhole(y)
}

// probe reads just the targets of some spans. A span that cannot be read has none, and training reports why.
func (b *Blocks) probe(g Group, d *Dataset, spans []input.Span) ([]probe, error) {
	return frame.Each(g, len(spans), func(k int, _ *frame.Worker) (probe, error) {
		env := *d.loader.Env
		env.Store = frame.NewStore(frame.Alone{}, math.MaxInt)
		env.Arena = new(frame.Arena)
		env.Parts = b.selection(spans[k : k+1])
		defer env.Close()
		l := &loader{Env: &env}
		l.expect(d.Schema)
		labels, _ := l.readLabels(b.catalog.Path)
		return probe{spans[k], labels}, nil
	})
}

// readLabels returns the rows' targets, without repeats in a row.
func (l *loader) readLabels(path string) (labels []string, err error) {
	var bound binding
	plan := bound.plan(l.Schema, true)
	f, err := format.Read(l.Env, &input.Request{Path: path, Plan: func(h *frame.Header) ([]bool, error) {
		settled, err := plan(h)
		for _, j := range bound.inputs {
			if j >= 0 {
				h.Columns[j].Kind = literal.Skipped
			}
		}
		return settled, err
	}})
	if err != nil {
		return nil, err
	}
	column, cell := &f.Columns[bound.targets[0]], f.Cells(bound.targets[0])
	if column.TooMany {
		return nil, errors.New("the targets are not classes")
	}
	for row := range f.Rows {
		switch x := cell(row); {
		case math.IsNaN(x) || (row > 0 && x == cell(row-1)):
		case column.Kind == literal.Text:
			labels = append(labels, column.Words[int(x)])
		default:
			labels = append(labels, literal.FormatNumber(x))
		}
	}
	return labels, nil
}
