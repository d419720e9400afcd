package parquet

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A columnReader gives a sink the pages of one column of a chunk. It holds one page and the dictionary.
type columnReader struct {
	*column
	out     *shard.ColumnSink
	into    *frame.Column
	convert func(float64) float64 // into that column's unit, if it is another

	null    shard.Memo
	entries []shard.Memo // by index in the dictionary
}

// read reads a chunk, whose Start is its row group.
func (f *footer) read(in *input.File, c shard.Chunk, sink *shard.Sink, w *frame.Worker) error {
	group := f.file.RowGroups()[c.Start]
	metadata := f.file.Metadata().RowGroups[c.Start].Columns
	firstLine := int(f.starts[c.Start]) + 1
	return sink.ByColumns(w, func(k int, out *shard.ColumnSink) error {
		r := &columnReader{column: &f.columns[k], out: out, into: &out.Frame.Columns[out.Column()]}
		r.convert = r.unit.Converter(r.into.Unit)
		lo := out.First - firstLine
		wanted, err := findPages(in, &metadata[r.leaf].MetaData, lo, out.End-firstLine)
		if err != nil {
			return damaged(out.Where(), err)
		}
		pages := group.ColumnChunks()[r.leaf].(*parquet.FileColumnChunk).PagesFrom(wanted)
		err = r.readPages(pages, lo-wanted.firstRow)
		return errors.Join(err, pages.Close())
	})
}

// readPages passes over some rows, and then reads as many as the sink wants.
func (r *columnReader) readPages(pages parquet.Pages, skip int) error {
	for r.out.Line < r.out.End {
		page, err := pages.ReadPage()
		if err != nil {
			return damaged(r.out.Where(), err)
		}
		rows := int(page.NumRows())
		lo := min(skip, rows)
		hi := min(lo+r.out.End-r.out.Line, rows)
		skip -= lo
		if hi-lo < rows {
			whole := page
			page = whole.Slice(int64(lo), int64(hi))
			parquet.Release(whole)
		}
		err = r.readPage(page)
		parquet.Release(page)
		if err != nil {
			return err
		}
	}
	return nil
}

// readPage takes the quickest way that the column allows.
func (r *columnReader) readPage(page parquet.Page) error {
	switch {
	case r.into.Copied || page.NumNulls() == page.NumValues():
		return r.readValues(page)
	case r.plain && r.convert == nil && r.out.TakesPlainNumbers(r.out.Column()):
		return r.readPlainNumbers(page)
	case page.Dictionary() != nil:
		return r.readIndices(page)
	}
	return r.readValues(page)
}

func (r *columnReader) readPlainNumbers(page parquet.Page) error {
	switch r.typ.Kind() {
	case parquet.Int32:
		return readNumbers[int32](r, page)
	case parquet.Int64:
		return readNumbers[int64](r, page)
	case parquet.Float:
		return readNumbers[float32](r, page)
	default:
		return readNumbers[float64](r, page)
	}
}

func readNumbers[T shard.Number](r *columnReader, page parquet.Page) error {
	dictionary := page.Dictionary()
	if dictionary == nil {
		values := dataOf[T](page)
		return r.eachRun(page, func(lo, hi int) error { return r.out.Numbers(values[lo:hi]) })
	}
	entries := dataOf[T](dictionary.Page())
	indices := dataOf[int32](page)
	values := make([]T, 256)
	return r.eachRun(page, func(lo, hi int) error {
		for some := range slices.Chunk(indices[lo:hi], len(values)) {
			for i, index := range some {
				values[i] = entries[index]
			}
			if err := r.out.Numbers(values[:len(some)]); err != nil {
				return err
			}
		}
		return nil
	})
}

// dataOf returns a page's values, without its nulls. For a page with a dictionary, they are indices.
func dataOf[T shard.Number](page parquet.Page) []T {
	values := page.Data()
	content, _ := values.Data()
	return simd.As[T](content)
}

// readIndices reads each entry of the dictionary once, when a row first has it.
func (r *columnReader) readIndices(page parquet.Page) error {
	dictionary := page.Dictionary()
	if len(r.entries) != dictionary.Len() {
		r.entries = make([]shard.Memo, dictionary.Len())
	}
	indices := dataOf[int32](page)
	return r.eachRun(page, func(lo, hi int) (err error) {
		for _, index := range indices[lo:hi] {
			memo := &r.entries[index]
			if memo.Known {
				r.out.Repeat(memo)
				continue
			}
			*memo, err = r.take(dictionary.Index(index))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// eachRun stores a page's nulls, and visits each run of its values between them.
func (r *columnReader) eachRun(page parquet.Page, visit func(lo, hi int) error) (err error) {
	levels := page.DefinitionLevels()
	if len(levels) == 0 {
		return visit(0, int(page.NumValues()))
	}
	for done := 0; ; {
		n := bytes.IndexByte(levels, 0)
		if n < 0 {
			return visit(done, done+len(levels))
		}
		if err := visit(done, done+n); err != nil {
			return err
		}
		done += n
		levels = levels[n+1:]
		if r.null.Known {
			r.out.Repeat(&r.null)
			continue
		}
		r.null, err = r.take(parquet.NullValue())
		if err != nil {
			return err
		}
	}
}

// readValues reads any page, value by value.
func (r *columnReader) readValues(page parquet.Page) error {
	reader := page.Values()
	values := make([]parquet.Value, 128)
	for end := r.out.Line + int(page.NumRows()); r.out.Line < end; {
		n, err := reader.ReadValues(values[:min(len(values), end-r.out.Line)])
		if n == 0 {
			return damaged(r.out.Where(), cmp.Or(err, io.ErrNoProgress))
		}
		for _, v := range values[:n] {
			if _, err := r.take(v); err != nil {
				return err
			}
			if r.into.Copied {
				r.out.Copy(r.written(v))
			}
		}
	}
	return nil
}

// take stores any value as the next cell.
func (r *columnReader) take(v parquet.Value) (shard.Memo, error) {
	var err error
	j := r.out.Column()
	asNumber := r.into.Kind == literal.Numbers
	switch {
	case r.into.Kind == literal.Skipped:
	case v.IsNull():
		err = r.out.Cell(j, nil)
	case asNumber && r.number != nil && r.convert != nil:
		err = r.out.Number(j, r.convert(r.number(v)))
	case asNumber && r.number != nil:
		err = r.out.Number(j, r.number(v))
	case asNumber && v.Kind() == parquet.Boolean:
		err = r.out.Number(j, float64(v.Byte()))
	default:
		err = r.out.Cell(j, r.label(v, r.into.Widened))
	}
	return r.out.EndCell(), err
}
