package libsvm

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

var (
	sequenceLine = regexp.MustCompile(`^[^|]*\|[ \t]*\d+([ \t]+\d+)+\s*$`)
	tokenLine    = regexp.MustCompile(`^[^|]*\|[ \t]*(\d|\s*$)`)
)

// SniffTokens looks for an early line with a label, a bar, and several whole numbers.
func SniffTokens(head []byte) bool {
	lines := 0
	for line := range bytes.Lines(head) {
		lines++
		if lines > 100 || sequenceLine.Match(line[:min(len(line), 256)]) {
			return lines <= 100
		}
	}
	return false
}

// parseTokens is a [lineParser] for "label | 17 4 17".
func parseTokens(
	line []byte, _ *literal.NumberFormat, pairs []schema.Pair,
) (label []byte, _ []schema.Pair, isRow bool, err error) {
	label, list, found := bytes.Cut(line, []byte("|"))
	label = bytes.TrimSpace(label)
	if !found && (len(label) == 0 || label[0] == '#') {
		return nil, pairs, false, nil
	} else if !found {
		return nil, pairs, false, fmt.Errorf("%.60q lacks the bar between the label and the tokens", label)
	}
	for i := 0; i < len(list); i++ {
		if isSpace(list[i]) {
			continue
		}
		token, end, err := scanIndex(list, i)
		if err == nil && end < len(list) && !isSpace(list[end]) {
			word, _ := field(list[i:])
			err = fmt.Errorf("the token %.60q is not a whole number from 0", word)
		}
		if err != nil {
			return nil, pairs, false, err
		}
		pairs, i = append(pairs, schema.Pair{Index: token, Value: 1}), end
	}
	return label, pairs, true, nil
}

// OpenTokens starts each file at its first row, below any title or header.
func OpenTokens(env *input.Env, inputs []*input.File) ([]*shard.Shard, error) {
	var files []*listFile
	for _, in := range inputs {
		f := &listFile{Body: lines.NewBody(in), parse: parseTokens}
		start, number := f.Start, f.Line
		for line := range bytes.SplitAfterSeq(in.Head()[start:], []byte{f.Newline}) {
			if tokenLine.Match(line[:min(len(line), 256)]) {
				f.Start, f.Line = start, number
				break
			}
			start, number = start+int64(len(line)), number+1
		}
		files = append(files, f)
	}
	chunks, total, err := surveyLists(env, files)
	total.Lowest = 0
	if err != nil {
		return nil, err
	}
	return listShards(env, files, schema.Tokens, chunks, total)
}
