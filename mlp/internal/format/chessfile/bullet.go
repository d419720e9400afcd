package chessfile

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/shard"
)

// A record of bullet's is a position turned so that White is to move. Its numbers are little-endian.
//
//	bytes  0 to 7   the occupied squares
//	       8 to 23  four bits for the piece on each, low bits first: its kind, plus 8 if it is the opponent's
//	      24 to 25  the score, in centipawns
//	      26        the result: 0, 1 or 2
//	      27, 28    the square of each king, as its own side sees the board
const bulletBytes = 32

// sniffBullet looks for sound records, since the format has no magic number.
func sniffBullet(head []byte) bool {
	const mostRecords = 16
	records, sound := min(len(head)/bulletBytes, mostRecords), 0
	for record := range slices.Chunk(head[:records*bulletBytes], bulletBytes) {
		if decodeBullet(new(entry), record) == nil {
			sound++
		}
	}
	return sound > 0 && 2*sound >= records
}

func openBullet(f *file, _ []byte) {
	f.read = f.readBullet
	f.cut = func() []shard.Chunk { return f.cutBytes(bulletBytes) }
	f.score, f.result = forMover, forMover
}

func (f *file) readBullet(r *reading) error {
	content, err := f.load(r, func(offset int64) (int64, error) {
		return min((offset+bulletBytes-1)/bulletBytes*bulletBytes, f.Size()), nil
	})
	if err != nil {
		return err
	}
	r.entry.reset()
	for at := 0; at < len(content); at += bulletBytes {
		if err := decodeBullet(&r.entry, content[at:]); err != nil {
			return f.within("byte", r.Start+int64(at), err)
		}
		if !r.visitDecoded() {
			break
		}
	}
	return nil
}

func decodeBullet(e *entry, record []byte) error {
	if len(record) < bulletBytes {
		return errors.New("the file ends within a record of 32 bytes")
	}
	var pieces chess.PieceList
	for half := range pieces {
		codes := binary.LittleEndian.Uint64(record[8+8*half:])
		if codes>>1&(codes>>2)&chess.EachPiece != 0 { // a kind of 6 or 7
			return chess.ErrNoKind
		}
		pieces[half] = codes - codes>>3&chess.EachPiece*(8-chess.Kinds)
	}
	if err := e.Set(binary.LittleEndian.Uint64(record), &pieces, chess.White); err != nil {
		return err
	}
	if int(record[27]) != e.KingSquare(chess.White) || int(record[28]^56) != e.KingSquare(chess.Black) {
		return errors.New("the kings are not on the squares that the record gives for them")
	}
	if record[26] > 2 {
		return errors.New("the result is not 0, 1 or 2")
	}
	e.score = pointsOfScores()[binary.LittleEndian.Uint16(record[24:])]
	e.result = float64(record[26]) / 2
	return nil
}
