// Package shard gathers files of records into a frame.
//
// A reader opens each file as a [Shard], cut into chunks. Any process can read any chunk, and gives its cells to
// a [Sink]. [ReadAll] reads every chunk into one frame, and settles the columns' kinds by what the sinks saw.
package shard

import (
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Shard is a file of records, cut into chunks that can be read at the same time.
type Shard struct {
	frame.Header
	Chunks []Chunk
	Unit   string // what a chunk's Line counts: "line" or "row"
	Read   func(c Chunk, s *Sink, w *frame.Worker) error
	// partitionValues are those of its last columns, which its folders give.
	partitionValues [][]byte
}

// A Chunk is at most Rows records, of which the first is at Line.
type Chunk struct {
	Start, End int64
	Line, Rows int
	Entries    [2]int // of lists: where its own start and end
}

// A PlacedChunk knows where its cells go.
type PlacedChunk struct {
	Chunk
	shard *Shard
	// The columns in the frame: by column of the file, and by partition value.
	Columns, partitionColumns []int
	First                     int          // row
	omitted                   sampler.Span // the lines to leave out
}

// AddPartitions gives a shard a column for each key=value folder that tells it from others, or that a model needs.
func AddPartitions(env *input.Env, s *Shard, partitions []input.Partition) {
	if s.Sparse {
		return
	}
	for _, p := range partitions {
		wanted := !p.Given && !env.LegacyRules
		if env.Schema != nil {
			isKey := func(c schema.Column) bool { return literal.Fold(c.Name) == literal.Fold(p.Key) }
			wanted = wanted || slices.ContainsFunc(slices.Concat(env.Schema.Inputs, env.Schema.Targets), isKey)
		}
		if !wanted || s.Finder()(p.Key) >= 0 {
			continue
		}
		c := frame.Column{Name: p.Key, Partition: true}
		c.Guess([]string{p.Value}, literal.NumberFormat{})
		c.Wide = frame.IsLong(p.Value)
		s.Columns = append(s.Columns, c)
		s.partitionValues = append(s.partitionValues, []byte(p.Value))
	}
}
