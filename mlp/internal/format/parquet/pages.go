package parquet

import (
	"bufio"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The library finds a row of a column by decoding all the pages before it, unless the file has an optional index.
// The code here passes over those pages by their headers, and shows the library a column without them.

// An excerpt is a column of a row group with only some of its pages: any dictionary, and then a run of data pages.
type excerpt struct {
	file io.ReaderAt
	// The offsets in the file of the column, of the end of the dictionary if it is needed, and of the run.
	base, dictionaryEnd, start, end int64
	firstRow                        int // of the run, in the row group
}

// findPages returns the excerpt that has rows lo to hi-1 of a column.
func findPages(file io.ReaderAt, column *format.ColumnMetaData, lo, hi int) (*excerpt, error) {
	base := column.DataPageOffset
	if column.DictionaryPageOffset != 0 {
		base = column.DictionaryPageOffset
	}
	end := base + column.TotalCompressedSize
	e := &excerpt{file: file, base: base, dictionaryEnd: base, start: base, end: end}
	if lo == 0 && int64(hi) >= column.NumValues {
		return e, nil
	}
	const usualHeaderBytes = 256
	buffered := bufio.NewReaderSize(nil, usualHeaderBytes)
	dictionaryEnd := base
	e.end = base
	for row := 0; row < hi; {
		section := io.NewSectionReader(file, e.end, end-e.end)
		buffered.Reset(section)
		var header format.PageHeader
		if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(buffered)).Decode(&header); err != nil {
			return nil, fmt.Errorf("the header of the page at byte %d: %w", e.end, err)
		}
		rows, encoding := contentOf(&header)
		if rows < 0 || header.CompressedPageSize < 0 {
			return nil, fmt.Errorf("the page at byte %d claims a negative size", e.end)
		}
		consumed, _ := section.Seek(0, io.SeekCurrent) // which cannot fail
		e.end += consumed - int64(buffered.Buffered()) + int64(header.CompressedPageSize)
		row += rows
		if header.Type == format.DictionaryPage {
			dictionaryEnd = e.end
		}
		if row <= lo {
			e.start = e.end
			e.firstRow = row
		} else if usesDictionary(encoding) {
			e.dictionaryEnd = dictionaryEnd
		}
	}
	return e, nil
}

func usesDictionary(encoding format.Encoding) bool {
	//nolint:staticcheck // files still have the deprecated encoding
	return encoding == format.RLEDictionary || encoding == format.PlainDictionary
}

// contentOf returns the rows in a page of a flat column, and their encoding. A dictionary has no rows.
func contentOf(header *format.PageHeader) (rows int, encoding format.Encoding) {
	switch header.Type {
	case format.DataPage:
		return int(header.DataPageHeader.V.NumValues), header.DataPageHeader.V.Encoding
	case format.DataPageV2:
		return int(header.DataPageHeaderV2.V.NumValues), header.DataPageHeaderV2.V.Encoding
	default:
		return 0, format.Plain
	}
}

// ReadAt reads the file as if the run came straight after the dictionary.
func (e *excerpt) ReadAt(buffer []byte, offset int64) (n int, err error) {
	if offset < e.dictionaryEnd {
		n, err = e.file.ReadAt(buffer[:min(int64(len(buffer)), e.dictionaryEnd-offset)], offset)
		if err != nil || n == len(buffer) {
			return n, err
		}
		offset = e.dictionaryEnd
	}
	more, err := io.NewSectionReader(e.file, e.start, e.end-e.start).ReadAt(buffer[n:], offset-e.dictionaryEnd)
	return n + more, err
}
