package chessfile

import (
	"math"
	"sync"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
)

// noScore is what Stockfish's tools put in place of the score of a position that is not to be trained on.
const noScore = 32002

// pointsOfScores has [chess.Points] for each score of 16 bits, since that takes as long as decoding a position.
var pointsOfScores = sync.OnceValue(func() *[1 << 16]float64 {
	var points [1 << 16]float64
	for score := math.MinInt16; score <= math.MaxInt16; score++ {
		points[uint16(score)] = chess.Points(float64(score))
	}
	return &points
})

// cutBytes cuts a file, or the part of it that is wanted, anywhere.
// A chunk's Rows are right if every record has the given size.
func (f *file) cutBytes(recordBytes int64) (chunks []shard.Chunk) {
	step := max(lines.ChunkBytes/bulletBytes*recordBytes, 1) // about as many positions in any format
	for _, span := range f.Ranges(f.Size(), nil) {
		for start := span.Start; start < span.End; start += step {
			end := min(start+step, span.End)
			rows := (end+recordBytes-1)/recordBytes - (start+recordBytes-1)/recordBytes
			chunks = append(chunks, shard.Chunk{Start: start, End: end, Rows: int(rows)})
		}
	}
	return chunks
}

// align moves both ends of a chunk on to where a record starts.
func align(c shard.Chunk, boundary func(offset int64) (int64, error)) (start, end int64, err error) {
	start, err = boundary(c.Start)
	if err != nil {
		return 0, 0, err
	}
	end, err = boundary(c.End)
	return start, max(start, end), err
}

// load aligns a reading's chunk, and returns its bytes.
func (f *file) load(r *reading, boundary func(offset int64) (int64, error)) (content []byte, err error) {
	r.Start, r.End, err = align(r.Chunk, boundary)
	if err != nil || r.Start == r.End {
		return nil, err
	}
	content = r.worker.Bytes(int(r.End - r.Start))
	return content, f.Fill(content, r.Start)
}

// visitDecoded visits an entry that has no text of its own, and reports whether more are wanted.
func (r *reading) visitDecoded() bool {
	if r.copier != nil {
		r.copier.Set(0, r.entry.AppendFEN(nil))
	}
	return r.visit(&r.entry)
}
