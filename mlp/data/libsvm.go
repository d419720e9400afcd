package data

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
)

var libsvmLine = regexp.MustCompile(`(?m)^[ \t]*[-+]?[\d.]+(,\d+)*[ \t]+(?i:qid:\S+[ \t]+)?\d+:[-+.\deE]+([ \t\r#]|$)`)

// looksLikeLIBSVM looks for a label and an index:value pair at the start of an early line.
func looksLikeLIBSVM(head []byte) bool {
	head = bytes.TrimPrefix(head, []byte("\ufeff"))
	for line := range bytes.Lines(head) {
		line = bytes.TrimSpace(line[:min(len(line), 256)])
		if libsvmLine.Match(line) {
			return true
		}
		if _, labelOnly := (numberFormat{}).parse(line); len(line) > 0 && line[0] != '#' && !labelOnly {
			return false
		}
	}
	return false
}

// eachPair visits a chunk's lines, each a label and then index:value pairs. Index -1 is the label.
func eachPair(b *textBody, c chunk, w *worker, visit func(line, index int, value []byte) error, endRow func() error) error {
	content, err := b.load(c, w)
	line := c.Line - 1
	for text := range bytes.SplitSeq(content, []byte{b.newline}) {
		line++
		text, _, _ = bytes.Cut(text, []byte("#"))
		fields := 0
		for field := range bytes.FieldsSeq(text) {
			key, value, isPair := bytes.Cut(field, []byte(":"))
			index, bad := -1, error(nil)
			switch fields++; {
			case err != nil:
				return err
			case fields == 1 && !isPair:
				value = key
			case fields == 2 && bytes.EqualFold(key, []byte("qid")):
				continue
			default:
				if index, bad = strconv.Atoi(string(key)); fields == 1 || !isPair || bad != nil || index < 0 {
					return fmt.Errorf("%s, line %d: %.60q does not fit the form of a label and then index:value pairs", b.name, line, field)
				}
			}
			err = visit(line, index, value)
		}
		if fields > 0 && err == nil {
			err = endRow()
		}
	}
	return err
}

// openLIBSVM names each column by its index, so that it means the same in
// every file, whether indices start from 0 or from 1.
func (l *loader) openLIBSVM(inputs []*input) ([]*shard, error) {
	var bodies []*textBody
	for _, in := range inputs {
		bodies = append(bodies, newTextBody(in))
	}
	chunks, err := l.cutLines(bodies)
	if err != nil {
		return nil, err
	}
	lowest, highest := 1, 1
	for i, b := range bodies {
		ranges, err := each(l, len(chunks[i]), func(k int, w *worker) ([2]int, error) { return indexRange(b, chunks[i][k], w) })
		if err != nil {
			return nil, err
		}
		for _, r := range ranges {
			lowest, highest = min(lowest, r[0]), max(highest, r[1])
		}
	}
	var columns []column
	for index := lowest; index <= highest; index++ {
		columns = append(columns, column{name: strconv.Itoa(index)})
	}
	label := len(columns)
	columns = append(columns, column{name: "label"})
	var shards []*shard
	for i, b := range bodies {
		shards = append(shards, &shard{
			header: header{source: b.name, columns: columns, named: true, numeric: true, sparse: true, targets: []int{label}},
			chunks: chunks[i], unit: "line",
			read: func(c chunk, out *sink, w *worker) error { return readPairs(b, c, out, w, lowest) },
		})
	}
	return shards, nil
}

func indexRange(b *textBody, c chunk, w *worker) ([2]int, error) {
	r := [2]int{1, 1}
	err := eachPair(b, c, w, func(line, index int, _ []byte) error {
		if index >= MaxColumns-1 {
			return fmt.Errorf("%s, line %d: the index %d is past the limit of %d columns", b.name, line, index, MaxColumns)
		} else if index >= 0 {
			r = [2]int{min(r[0], index), max(r[1], index)}
		}
		return nil
	}, func() error { return nil })
	return r, err
}

func readPairs(b *textBody, c chunk, out *sink, w *worker, lowest int) error {
	label, lastLine := len(out.row)-1, make([]int, len(out.row))
	return eachPair(b, c, w, func(line, index int, value []byte) error {
		j := index - lowest
		switch out.line = line; {
		case index < 0 && bytes.IndexByte(value, ',') >= 0:
			return out.errorf("%.60q is several labels, and a row can have only one", value)
		case index < 0:
			clear(out.row)
			j = label
		case j < 0 || j >= label:
			return out.errorf("the file changed while it was read")
		case lastLine[j] == line:
			return out.errorf("the index %d is given twice", index)
		case len(value) == 0:
			return out.errorf("the index %d has no value", index)
		}
		lastLine[j] = line
		return out.cell(j, value)
	}, out.endRow)
}
