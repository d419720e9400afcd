// Package format has the table of file formats, and reads a user's path into a frame.
//
// Each family of formats has its reader in a package below this one. They share the packages input, which finds
// and unpacks files, shard, which gathers records into a frame, and lines, which cuts and scans text.
package format

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/array"
	"github.com/convoy/convoy/mlp/internal/format/csv"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/libsvm"
	"github.com/convoy/convoy/mlp/internal/format/parquet"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Format is a kind of file, and how to tell and read it.
type Format struct {
	Name  string
	sniff func(head []byte) bool
	// A format that is stored record by record has open, and another has read. One with neither is refused by name.
	open func(env *input.Env, inputs []*input.File) ([]*shard.Shard, error)
	read func(env *input.Env, r *input.Request, inputs []*input.File) (*frame.Frame, error)
}

// formats are tried in order, and the last takes any text.
var formats = []Format{
	{Name: "npy", sniff: magic(array.NPYMagic), read: array.ReadFiles},
	{Name: "npz", sniff: magic(input.ZipMagic), read: array.ReadNPZ},
	{Name: "Parquet", sniff: magic("PAR1\x15"), open: parquet.Open},
	{Name: "IDX", sniff: array.SniffIDX, read: array.ReadFiles},
	{Name: "a binpack of chess positions, which is for --arch nnue", sniff: matches(`^(?s)BINP.{0,64}\x00`)},
	{Name: "an Excel workbook (xls)", sniff: magic("\xd0\xcf\x11\xe0")},
	{Name: "an Arrow or Feather file", sniff: magic("ARROW1\x00")},
	{Name: "an HDF5 file", sniff: magic("\x89HDF")},
	{Name: "an SQLite database", sniff: magic("SQLite format 3\x00")},
	{Name: "compressed with xz", sniff: magic("\xfd7zXZ")},
	{Name: "compressed with bzip2", sniff: matches(`^BZh\d1AY&SY`)},
	{Name: "a tar archive", sniff: looksLikeTar},
	{Name: "binary data of an unknown kind, or UTF-16 without a byte-order mark", sniff: looksBinary},
	{Name: "ARFF", sniff: matches(`^\x{feff}?(\s*%.*\n)*\s*(?i:@relation)\s`)},
	{Name: "JSON", sniff: matches(`^\x{feff}?\s*(\[\s*)?\{\s*"[^"\n]*"\s*:`)},
	{Name: string(schema.LIBSVM), sniff: libsvm.Sniff, open: libsvm.Open},
	{Name: string(schema.Tokens), sniff: libsvm.SniffTokens, open: libsvm.OpenTokens},
	{Name: CSV, sniff: func([]byte) bool { return true }, open: csv.Open},
}

// CSV is the name of the format of delimited text, whatever its separator.
const CSV = "CSV"

var hasFEN = matches(chess.FENPattern)

func magic(prefix string) func([]byte) bool {
	return func(head []byte) bool { return bytes.HasPrefix(head, []byte(prefix)) }
}

func matches(pattern string) func([]byte) bool { return regexp.MustCompile(pattern).Match }

func looksLikeTar(head []byte) bool {
	const magicAt = 257
	return looksBinary(head) && bytes.HasPrefix(head[min(len(head), magicAt):], []byte("ustar"))
}

func looksBinary(head []byte) bool {
	return bytes.IndexByte(head[:min(len(head), input.OpeningBytes)], 0) >= 0
}

// Of returns a file's format. It takes short lists for what the model expects, though they look like CSV.
func Of(env *input.Env, in *input.File) *Format {
	format, _ := input.Once(in, 0, func() (*Format, error) { return sniff(env, in.Head()), nil })
	return format
}

func sniff(env *input.Env, head []byte) *Format {
	expected := ""
	if s := env.Schema; s != nil {
		switch {
		case s.Takes(schema.Tokens) && bytes.IndexByte(head, '|') >= 0:
			expected = string(schema.Tokens)
		case (s.Takes(schema.LIBSVM) || s.Origin.AbsentIsZero) && libsvm.LonePair.Match(head):
			expected = string(schema.LIBSVM)
		}
	}
	for i := range formats {
		if format := &formats[i]; format.Name == expected || format.sniff(head) {
			return format
		}
	}
	panic("no format takes plain text")
}

// Read loads a file, the files of a folder or pattern, or an IDX folder.
func Read(env *input.Env, r *input.Request) (*frame.Frame, error) {
	plan := r.Plan
	r = new(*r)
	r.Plan = func(h *frame.Header) ([]bool, error) {
		settled, err := plan(h)
		if err != nil {
			return nil, err
		}
		return settled, env.Copied.Mark(h)
	}
	if r.Path == "" {
		return sine(env, r)
	}
	f, err := readFiles(env, r)
	switch {
	case err != nil || f.Rows > 0 || env.EveryRow:
		return f, err
	case env.Parts != nil:
		return nil, input.ErrNoRows
	}
	return nil, fmt.Errorf("%s has no rows", r.Path)
}

func readFiles(env *input.Env, r *input.Request) (*frame.Frame, error) {
	names, err := env.Expand(r.Path)
	if err != nil {
		return nil, err
	}
	sets, err := array.PairIDX(r.Path, names)
	if err != nil {
		return nil, err
	}
	if sets != nil {
		return array.ReadIDX(env, r, sets)
	}
	inputs, err := env.Open(r.Path, names)
	if err != nil {
		return nil, err
	}
	format := Of(env, inputs[0])
	if format.open == nil && format.read == nil {
		return nil, input.Unreadable(inputs[0].Name, format.Name)
	}
	for _, in := range inputs[1:] {
		if other := Of(env, in); other != format {
			return nil, fmt.Errorf("%s is %s, but %s is %s", inputs[0].Name, format.Name, in.Name, other.Name)
		}
	}
	if len(inputs) > 1 && env.Parts == nil {
		env.Notef("%s: %d files, from %s to %s", r.Path, len(inputs), inputs[0].Name, inputs[len(inputs)-1].Name)
	}
	f, err := format.readAll(env, r, inputs)
	if err != nil && env.Schema == nil && hasFEN(inputs[0].Head()) {
		err = fmt.Errorf("%w; for a chess network on its positions, add --arch nnue", err)
	}
	partitioned := slices.ContainsFunc(inputs[0].Partitions, func(p input.Partition) bool { return !p.Given })
	if err == nil && partitioned && (f.Numeric || f.Sparse) {
		env.Warnf("%s: key=value folders are not columns of %s files", r.Path, format.Name)
	}
	return f, err
}

// Shards opens the files of a format that is stored record by record, and cuts them into chunks.
func (f *Format) Shards(env *input.Env, inputs []*input.File) ([]*shard.Shard, error) {
	shards, err := f.open(env, inputs)
	if err != nil {
		return nil, err
	}
	for i, s := range shards {
		shard.AddPartitions(env, s, inputs[i].Partitions)
	}
	return shards, nil
}

// readAll reads the format's files into one frame.
func (f *Format) readAll(env *input.Env, r *input.Request, inputs []*input.File) (*frame.Frame, error) {
	if f.open == nil {
		return f.read(env, r, inputs)
	}
	shards, err := f.Shards(env, inputs)
	if err != nil {
		return nil, err
	}
	return shard.ReadAll(env, r, shards)
}
