// Package libsvm reads text with a label and a list in each line: LIBSVM files and files of tokens.
package libsvm

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

const numberPattern = `[-+]?[\d.]+([eE][-+]?\d+)?`

var (
	// libsvmLine starts with a label and any weight, or with a pair, and has a pair next.
	libsvmLine = regexp.MustCompile(`(?m)^[ \t]*` + numberPattern + `(,\d+)*(:` + numberPattern + `)?` +
		`[ \t]+(?i:qid:\S+[ \t]+)?\d+:[-+.\deE]+([ \t\r#]|$)`)
	// LonePair matches the start of a file whose rows have no labels, which would also pass for CSV.
	LonePair = regexp.MustCompile(`^\s*\d+:` + numberPattern + `\s`)
)

// Sniff looks for a label and an index:value pair at the start of an early line.
func Sniff(head []byte) bool {
	head = bytes.TrimPrefix(head, []byte("\ufeff"))
	for line := range bytes.Lines(head) {
		line = bytes.TrimSpace(line[:min(len(line), 256)])
		if libsvmLine.Match(line) {
			return true
		}
		if _, labelOnly := (literal.NumberFormat{}).Parse(line); len(line) > 0 && line[0] != '#' && !labelOnly {
			return false
		}
	}
	return false
}

// A libsvmLead is what stands before the pairs in a file's lines.
type libsvmLead int

const (
	plainLabel    libsvmLead = iota
	weightedLabel            // label:weight
	noLabel
)

// leadOf looks at a file's first lines. Indices rise along a line, so a first pair that breaks
// that order, or whose index is no whole number, is a label with its weight.
func leadOf(body *lines.Body) libsvmLead {
	lead := plainLabel
	for line := range bytes.SplitSeq(body.Head()[body.Start:], []byte{body.Newline}) {
		line, _, _ = bytes.Cut(line, []byte("#"))
		first, rest := field(bytes.TrimSpace(line))
		label, _, isPair := bytes.Cut(first, []byte(":"))
		if len(first) == 0 {
			continue
		}
		if !isPair {
			return lead
		}
		lead = noLabel
		index, err := strconv.ParseUint(string(label), 10, 31)
		next, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(":"))
		nextIndex, nextErr := strconv.ParseUint(string(next), 10, 31)
		if err != nil && !bytes.EqualFold(label, []byte("qid")) {
			return weightedLabel
		}
		if err == nil && nextErr == nil && (nextIndex == index || (nextIndex < index && isSorted(rest))) {
			return weightedLabel
		}
	}
	return lead
}

// isSorted reports whether a list has two or more pairs, and rising indices.
func isSorted(list []byte) bool {
	var indices []int
	for word := range bytes.FieldsSeq(list) {
		index, _, _ := scanIndex(word, 0)
		indices = append(indices, index)
	}
	return len(indices) > 1 && slices.IsSorted(indices)
}

// parse is a [lineParser] for "label 3:0.5 17:1 # comment".
func (lead libsvmLead) parse(
	line []byte, format *literal.NumberFormat, pairs []schema.Pair,
) ([]byte, []schema.Pair, bool, error) {
	line, _, _ = bytes.Cut(line, []byte("#"))
	line = bytes.TrimSpace(line)
	label, list := field(line)
	switch lead {
	case noLabel:
		label, list = nil, line
	case weightedLabel:
		label, _, _ = bytes.Cut(label, []byte(":"))
	}
	switch {
	case bytes.IndexByte(label, ':') >= 0:
		return nil, pairs, false, notAPair(label)
	case bytes.IndexByte(label, ',') >= 0:
		return nil, pairs, false, fmt.Errorf("%.60q is several labels, and a row can have only one", label)
	}
	list = bytes.TrimSpace(list)
	if len(list) > 3 && bytes.EqualFold(list[:4], []byte("qid:")) {
		_, list = field(list)
	}
	var err error
	for i := 0; i < len(list) && err == nil; i++ {
		if !isSpace(list[i]) {
			pairs = append(pairs, schema.Pair{})
			i, err = scanPair(&pairs[len(pairs)-1], list, i, format)
		}
	}
	if err == nil {
		err = schema.CheckDistinct(pairs)
	}
	return label, pairs, len(line) > 0, err
}

func notAPair(word []byte) error {
	return fmt.Errorf("%.60q does not fit the form of a label and then index:value pairs", word)
}

// scanPair reads the pair at text[i] into p, and returns where it ends.
func scanPair(p *schema.Pair, text []byte, i int, format *literal.NumberFormat) (end int, err error) {
	var colon int
	p.Index, colon, err = scanIndex(text, i)
	if err != nil {
		return 0, err
	}
	if colon == i || colon == len(text) || text[colon] != ':' {
		word, _ := field(text[i:])
		return 0, notAPair(word)
	}
	if format == nil {
		word, _ := field(text[colon+1:])
		return colon + 1 + len(word), nil
	}
	var plain bool
	p.Value, end, plain = format.Scan(text, colon+1)
	if plain && (end == len(text) || isSpace(text[end])) {
		return end, nil
	}
	word, _ := field(text[colon+1:])
	p.Value, plain = format.Parse(word)
	if len(word) == 0 {
		return 0, fmt.Errorf("the index %d has no value", p.Index)
	} else if !plain {
		p.Text = word
	}
	return colon + 1 + len(word), nil
}

// Open names each column by its index, so that it means the same in
// every file, whether indices start from 0 or from 1.
func Open(env *input.Env, inputs []*input.File) ([]*shard.Shard, error) {
	var files []*listFile
	for _, in := range inputs {
		f := &listFile{Body: lines.NewBody(in), format: &literal.NumberFormat{Rough: !env.Float64}}
		lead := leadOf(f.Body)
		f.parse = lead.parse
		if lead == noLabel {
			f.lacks = "labels"
		}
		if lead == weightedLabel && len(files) == 0 && !env.EveryRow {
			env.Warnf("%s has a weight after each label; the weights are not used, so all rows count alike", in.Name)
		}
		files = append(files, f)
	}
	chunks, total, err := surveyLists(env, files)
	if err != nil {
		return nil, err
	}
	const leastWidth, mostDensity = 128, 1.0 / 16 // for a sparse layer to be faster
	width := total.Highest - total.Lowest + 1
	isSparse := float64(total.Entries) <= mostDensity*float64(width*total.Rows)
	suits := width >= frame.MaxColumns || (width >= leastWidth && isSparse)
	if (env.Sparse == nil && suits) || (env.Sparse != nil && *env.Sparse) {
		return listShards(env, files, schema.LIBSVM, chunks, total)
	} else if width >= frame.MaxColumns {
		return nil, fmt.Errorf("%s: the index %d is past the limit of %d columns for dense inputs",
			inputs[0].Name, total.Highest, frame.MaxColumns)
	}
	var columns []frame.Column
	for index := total.Lowest; index <= total.Highest; index++ {
		columns = append(columns, frame.Column{Name: strconv.Itoa(index)})
	}
	columns = append(columns, frame.Column{Name: "label"})
	var shards []*shard.Shard
	for i, f := range files {
		shards = append(shards, &shard.Shard{
			Source: f.Name, Columns: columns, Named: true, Numeric: true, Sparse: true, Targets: []int{width},
			Lacks: f.lacks, Chunks: chunks[i], Unit: "line",
			Read: func(c shard.Chunk, out *shard.Sink, w *frame.Worker) error {
				return f.readDense(c, out, w, total.Lowest)
			},
		})
	}
	return shards, nil
}

func (f *listFile) readDense(c shard.Chunk, out *shard.Sink, w *frame.Worker, lowest int) error {
	return f.eachRow(c, w, func(line int, label []byte, pairs []schema.Pair) error {
		clear(out.Row)
		out.Line = line
		copyPairs(out, pairs, lowest)
		err := out.Cell(len(out.Row)-1, label)
		for i := 0; i < len(pairs) && err == nil; i++ {
			switch p, j := &pairs[i], pairs[i].Index-lowest; {
			case j < 0 || j >= len(out.Row)-1:
				err = out.Errorf("the file changed while it was read")
			case p.Text != nil:
				err = out.Cell(j, p.Text)
			case out.Frame.Columns[j].Kind != literal.Skipped:
				err = out.Number(j, p.Value)
			}
		}
		if err != nil {
			return err
		}
		return out.EndRow()
	})
}

// copyPairs gives the copier the values of its columns, which are 0 unless the row has them.
func copyPairs(s *shard.Sink, pairs []schema.Pair, lowest int) {
	for _, j := range s.Frame.Copied {
		x := 0.0
		if k := slices.IndexFunc(pairs, func(p schema.Pair) bool { return p.Index-lowest == j }); k >= 0 {
			x = pairs[k].Value
		}
		s.Copier.Set(j, []byte(literal.FormatNumber(x)))
	}
}
