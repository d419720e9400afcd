package chessfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/convoy/convoy/mlp/internal/format/shard"
)

// A binpack is blocks of games. A block's header is "BINP" and the size of the rest, in 32 little-endian bits.
//
// Nothing says where a game starts, and blocks are too long to be the chunks. So a chunk starts at the first byte
// from which several games in a row can be decoded. That is safe: the chunk before decodes its own games one after
// another, and fails unless the last of them ends at that very byte.

const (
	binpackMagic = "BINP"
	headerBytes  = 8
	// usualPlyBytes is a little less than a position takes, on average.
	usualPlyBytes = 2
)

func sniffBinpack(head []byte) bool {
	// A table whose first column has such a name has no zero byte.
	return bytes.HasPrefix(head, []byte(binpackMagic)) && (len(head) < headerBytes || bytes.IndexByte(head, 0) >= 0)
}

func openBinpack(f *file, _ []byte) {
	f.read = f.readBinpack
	f.cut = func() []shard.Chunk { return f.cutBytes(usualPlyBytes) }
	f.uncounted = true
	f.score, f.result = forMover, forMover
	f.hasMoves, f.hasPlies = true, true
}

func (f *file) readBinpack(r *reading) error {
	content, err := f.load(r, f.binpackBoundary)
	if err != nil {
		return err
	}
	for at := 0; at < len(content); {
		offset := r.Start + int64(at)
		if offset == 0 || isHeader(content[at:]) {
			if err := f.checkHeader(content[at:], offset); err != nil {
				return f.within("byte", offset, err)
			}
			at += headerBytes
			continue
		}
		size, err := decodeGame(content[at:], r)
		switch {
		case errors.Is(err, errEnough):
			return nil
		case errors.Is(err, errShort) && r.End < f.Size():
			err = errors.New("it runs into the next")
		case err == nil:
			at += size
			continue
		}
		return f.within("byte", offset, fmt.Errorf("the game is damaged: %w", err))
	}
	return nil
}

// isHeader reports whether content starts with one. The first bytes of a game may be the magic number too.
func isHeader(content []byte) bool {
	if len(content) < headerBytes || !bytes.HasPrefix(content, []byte(binpackMagic)) {
		return false
	}
	var g packedGame
	return g.decodeStem(content) != nil || g.decodeStem(content[headerBytes:]) == nil
}

// checkHeader fails unless another block or the file's end is where the header says.
func (f *file) checkHeader(content []byte, offset int64) error {
	if len(content) < headerBytes {
		return errors.New("the file ends within a block's header")
	}
	size := int64(binary.LittleEndian.Uint32(content[len(binpackMagic):]))
	next := offset + headerBytes + size
	if next > f.Size() {
		return fmt.Errorf("the block has %d bytes, but the file ends %d sooner", size, next-f.Size())
	}
	if next == f.Size() {
		return nil
	}
	magic := make([]byte, min(int64(len(binpackMagic)), f.Size()-next))
	if err := f.Fill(magic, next); err != nil {
		return err
	}
	if string(magic) != binpackMagic {
		return fmt.Errorf("the block ends at byte %d, but no other starts there", next)
	}
	return nil
}

// binpackBoundary returns the first start of a game from an offset on, or the file's end.
func (f *file) binpackBoundary(offset int64) (int64, error) {
	const firstBytes, mostBytes = 1 << 12, 1 << 21 // a game takes less than a quarter of a MiB
	if offset == 0 || offset == f.Size() {
		return offset, nil
	}
	for size := int64(firstBytes); size <= mostBytes; size *= 2 {
		content := make([]byte, min(size, f.Size()-offset))
		if err := f.Fill(content, offset); err != nil {
			return 0, err
		}
		if at, found := findGames(content, offset+size >= f.Size()); found {
			return offset + int64(at), nil
		}
	}
	return 0, f.within("byte", offset, errors.New("the file is damaged: no game starts in the next 2 MiB"))
}

// findGames returns where a run of games starts. It finds none if that takes more content to tell.
func findGames(content []byte, endsFile bool) (start int, found bool) {
	r := &reading{visit: func(*entry) bool { return true }}
	for start := range content {
		err := tryGames(content[start:], endsFile, r)
		if err == nil {
			return start, true
		}
		if errors.Is(err, errShort) && !endsFile {
			return 0, false
		}
	}
	return len(content), endsFile
}

// tryGames decodes a few games, or those up to the file's end.
func tryGames(content []byte, endsFile bool, r *reading) error {
	const games = 3
	for range games {
		size, err := decodeGame(content, r)
		if err != nil {
			return err
		}
		content = content[size:]
		if !endsFile && len(content) < headerBytes+stemBytes {
			return errShort
		}
		for isHeader(content) {
			content = content[headerBytes:]
		}
		if len(content) == 0 && endsFile {
			break
		}
	}
	return nil
}
