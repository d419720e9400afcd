package dataset

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/convoy/convoy/mlp/internal/schema"
)

// A fileFormat is a kind of file, and how to tell and read it.
type fileFormat struct {
	name  string
	sniff func(head []byte) bool
	read  func(l *loader, r *request, inputs []*input) (*frame, error) // nil if it is only named in a refusal
}

// A request is for the frame of a path.
type request struct {
	path string
	test bool // of a format that holds a training and a test set, take the second
	plan planner
}

// fileFormats are tried in order, and the last takes any text.
var fileFormats = []fileFormat{
	{"npy", magic(npyMagic), (*loader).readArrayFiles},
	{"npz", magic(zipMagic), (*loader).readNPZ},
	{"Parquet", magic("PAR1\x15"), inRecords((*loader).openParquet)},
	{"IDX", looksLikeIDX, (*loader).readArrayFiles},
	{"an Excel workbook (xls)", magic("\xd0\xcf\x11\xe0"), nil},
	{"an Arrow or Feather file", magic("ARROW1\x00"), nil},
	{"an HDF5 file", magic("\x89HDF"), nil},
	{"an SQLite database", magic("SQLite format 3\x00"), nil},
	{"compressed with xz", magic("\xfd7zXZ"), nil},
	{"compressed with bzip2", matches(`^BZh\d1AY&SY`), nil},
	{"a tar archive", looksLikeTar, nil},
	{"binary data of an unknown kind, or UTF-16 without a byte-order mark", looksBinary, nil},
	{"ARFF", matches(`^\x{feff}?(\s*%.*\n)*\s*(?i:@relation)\s`), nil},
	{"JSON", matches(`^\x{feff}?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:`), nil},
	{string(schema.LIBSVM), looksLikeLIBSVM, inRecords((*loader).openLIBSVM)},
	{string(schema.Tokens), looksLikeTokens, inRecords((*loader).openTokens)},
	{csvFormat, func([]byte) bool { return true }, inRecords((*loader).openCSV)},
}

const csvFormat = "CSV"

func magic(prefix string) func([]byte) bool {
	return func(head []byte) bool { return bytes.HasPrefix(head, []byte(prefix)) }
}

func matches(pattern string) func([]byte) bool { return regexp.MustCompile(pattern).Match }

func looksLikeTar(head []byte) bool {
	const magicAt = 257
	return looksBinary(head) && bytes.HasPrefix(head[min(len(head), magicAt):], []byte("ustar"))
}

func looksBinary(head []byte) bool {
	return bytes.IndexByte(head[:min(len(head), openingBytes)], 0) >= 0
}

// inRecords returns the reader of a format that is stored record by record.
func inRecords(open func(*loader, []*input) ([]*shard, error)) func(*loader, *request, []*input) (*frame, error) {
	return func(l *loader, r *request, inputs []*input) (*frame, error) {
		shards, err := open(l, inputs)
		if err != nil {
			return nil, err
		}
		for i, s := range shards {
			l.addPartitions(s, inputs[i].partitions)
		}
		return l.readRecords(r, shards)
	}
}

func unreadable(name, what string) error {
	return fmt.Errorf("%s is %s; the formats are CSV, TSV, Parquet, LIBSVM, tokens, npy, npz and IDX, "+
		"plain or in gzip, zstd or zip", name, what)
}

// formatOf takes short lists for what the model expects, though they look like CSV.
func (l *loader) formatOf(in *input) *fileFormat {
	head := in.head()
	expected := ""
	if s := l.schema; s != nil {
		switch {
		case s.Takes(schema.Tokens) && bytes.IndexByte(head, '|') >= 0:
			expected = string(schema.Tokens)
		case (s.Takes(schema.LIBSVM) || s.Origin.AbsentIsZero) && lonePair.Match(head):
			expected = string(schema.LIBSVM)
		}
	}
	for i := range fileFormats {
		if format := &fileFormats[i]; format.name == expected || format.sniff(head) {
			return format
		}
	}
	panic("no format takes plain text")
}

// read loads a file, the files of a folder or pattern, or an IDX folder.
func (l *loader) read(r *request) (*frame, error) {
	plan := r.plan
	r = new(*r)
	r.plan = func(h *header) ([]bool, error) {
		settled, err := plan(h)
		if err != nil {
			return nil, err
		}
		return settled, l.copied.mark(h)
	}
	if r.path == "" {
		return l.sine(r)
	}
	f, err := l.readFiles(r)
	if err == nil && f.rows == 0 && !l.everyRow {
		err = fmt.Errorf("%s has no rows", r.path)
	}
	return f, err
}

func (l *loader) readFiles(r *request) (*frame, error) {
	names, err := l.expand(r.path)
	if err != nil {
		return nil, err
	}
	sets, err := pairIDX(r.path, names)
	if err != nil {
		return nil, err
	}
	if sets != nil {
		return l.readIDX(r, sets)
	}
	inputs, err := l.open(r.path, names)
	if err != nil {
		return nil, err
	}
	format := l.formatOf(inputs[0])
	if format.read == nil {
		return nil, unreadable(inputs[0].name, format.name)
	}
	for _, in := range inputs[1:] {
		if other := l.formatOf(in); other != format {
			return nil, fmt.Errorf("%s is %s, but %s is %s", inputs[0].name, format.name, in.name, other.name)
		}
	}
	if len(inputs) > 1 {
		l.notef("%s: %d files, from %s to %s", r.path, len(inputs), inputs[0].name, inputs[len(inputs)-1].name)
	}
	f, err := format.read(l, r, inputs)
	partitioned := slices.ContainsFunc(inputs[0].partitions, func(p partition) bool { return !p.given })
	if err == nil && partitioned && (f.numeric || f.sparse) {
		l.warnf("%s: key=value folders are not columns of %s files", r.path, format.name)
	}
	return f, err
}
