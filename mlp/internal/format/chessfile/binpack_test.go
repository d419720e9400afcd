package chessfile

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp/internal/chess"
)

// A turn is a position of a game with its record.
type turn struct {
	chess.Game
	move               chess.Move
	score, result, ply int
}

// randomGame plays from the first position, mostly with no regard for checks.
func randomGame(random *rand.Rand, plies int) (turns []turn) {
	t := turn{result: random.IntN(3) - 1}
	_ = t.Parse([]byte("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w"))
	t.Start(firstRooks, 0)
	for tries := 0; len(turns) < plies && tries < 1000; tries++ {
		from := chess.NthSquare(t.Own(), random.IntN(bits.OnesCount64(t.Own())))
		targets, rooks := t.Targets(from)
		to := chess.NthSquare(targets|rooks, random.IntN(max(bits.OnesCount64(targets|rooks), 1)))
		t.move = chess.Move{From: from, To: to, Promotion: chess.Knight + random.IntN(4)}
		t.score = 100*t.Material()*int(t.ForWhite()) + random.IntN(40)
		next := t
		if targets|rooks == 0 || next.Play(t.move) != nil {
			continue
		}
		turns = append(turns, t)
		t = next
		t.result = -t.result
		t.ply++
		tries = 0
	}
	return turns
}

const firstRooks = 0x81<<56 | 0x81

func randomGames(n, mostPlies int) (games [][]turn) {
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		games = append(games, randomGame(random, 1+random.IntN(mostPlies)))
	}
	return games
}

func fold(n int) uint16 { return uint16(n<<1 ^ n>>63) }

// packedPieces has four bits for each piece.
func packedPieces(p *chess.Position, code func(square, piece int) int) []byte {
	packed := make([]byte, 16)
	for i := range p.Pieces() {
		square := chess.NthSquare(p.Occupied(), i)
		packed[i/2] |= byte(code(square, p.At(square))) << (i % 2 * 4)
	}
	return packed
}

// appendGame takes one that starts from the first position, or else has only one.
func appendGame(content []byte, turns []turn) []byte {
	first := &turns[0]
	content = binary.BigEndian.AppendUint64(content, first.Occupied())
	content = append(content, packedPieces(&first.Position, func(square, piece int) int {
		switch {
		case first.ply == 0 && piece%chess.Kinds == chess.Rook:
			return whiteCastlingRook + square/56
		case piece == chess.Kinds+chess.King && first.Mover() == chess.Black:
			return blackKingToMove
		}
		return piece%chess.Kinds*2 + piece/chess.Kinds
	})...)
	for _, field := range []uint16{
		uint16(first.move.From<<8 | first.move.To<<2), fold(first.score),
		fold(first.result)<<14 | uint16(first.ply), 0, uint16(len(turns) - 1),
	} {
		content = binary.BigEndian.AppendUint16(content, field)
	}
	written := 0
	write := func(choice, among int) {
		for bit := bits.Len(uint(among-1)) - 1; bit >= 0; bit-- {
			if written%8 == 0 {
				content = append(content, 0)
			}
			content[len(content)-1] |= byte(choice>>bit&1) << (7 - written%8)
			written++
		}
	}
	below := func(set uint64, square int) int { return bits.OnesCount64(set & (1<<square - 1)) }
	for i, t := range turns[1:] {
		write(below(t.Own(), t.move.From), below(t.Own(), 64))
		targets, rooks := t.Targets(t.move.From)
		choice, steps := below(targets, t.move.To), below(targets, 64)
		if rooks>>t.move.To&1 != 0 {
			choice = steps + below(rooks, t.move.To)
		}
		if t.Promotes(t.move.From) {
			write(4*choice+t.move.Promotion-chess.Knight, 4*steps)
		} else {
			write(choice, steps+below(rooks, 64))
		}
		change := int(fold(t.score + turns[i].score))
		for ; change > 15; change >>= 4 {
			write(16+change&15, 32)
		}
		write(change, 32)
	}
	return content
}

func binpackOf(games [][]turn) (content []byte) {
	const blockGames = 7
	for block := range slices.Chunk(games, blockGames) {
		var packed []byte
		for _, game := range block {
			packed = appendGame(packed, game)
		}
		content = binary.LittleEndian.AppendUint32(append(content, binpackMagic...), uint32(len(packed)))
		content = append(content, packed...)
	}
	return content
}

func TestABinpackWrittenOutInFull(t *testing.T) {
	content := "BINP\x25\x00\x00\x00" +
		"\x10\x02\x00\x00\x00\x00\x01\x11" + // e8; b7; a2; a1 and e1
		"\xad\x10\x0f" + strings.Repeat("\x00", 13) + // a rook that may castle, a king, two pawns, the king to move
		"\x31\x84\x00\x28\x40\x09\x00\x00\x00\x02" + // b7b5, a score of 20, a loss, ply 9, and two more positions
		// 01, the king; 101, its sixth move, which is to castle; 10011 00001, -10; 0, the pawn; 00000, no change.
		"\x6c\xc2\x00"
	expectRows(t, load(t, content, Filter{}), []string{
		describeRow("4k3/1p6/8/8/8/8/P7/R3K3 b", 20, -1),
		describeRow("4k3/8/8/1p6/8/8/P7/R3K3 w", -30, 1),
		describeRow("4k3/8/8/1p6/8/8/P7/2KR4 b", 30, -1),
	})
}

func TestAGameMayStartLikeAHeader(t *testing.T) {
	var first turn
	first.ply = 30
	if err := first.Parse([]byte("1k4p1/p2p2p1/1PPP2P1/4P1K1/8/8/8/8 w")); err != nil {
		t.Fatal(err)
	}
	games := [][]turn{{first}, {first}}
	content := binpackOf(games)
	if n := strings.Count(string(content), binpackMagic); n != 3 {
		t.Fatalf("the magic number is there %d times", n)
	}
	expectRows(t, load(t, string(content), Filter{}), describeTurns(slices.Concat(games...)))
}

func TestDamagedBinpacks(t *testing.T) {
	games := randomGames(30, 40)
	sound := string(binpackOf(games))
	second := len(binpackOf(games[:7]))
	third := len(binpackOf(games[:14]))
	game := len(binpackOf(games[:9]))
	zeroed := sound[:game] + "\x00" + sound[game+1:]
	cutShort := fmt.Sprintf("byte %d: the block has %d bytes, but the file ends 5 sooner", second, third-second-8)
	for content, phrase := range map[string]string{
		"BINP\x01":        "byte 0: the file ends within a block's header",
		sound[:third-5]:   cutShort,
		sound[:game]:      fmt.Sprintf("byte %d: the block has", second),
		sound + "trailer": "but no other starts there",
		zeroed:            fmt.Sprintf("byte %d: the game is damaged", game),
	} {
		for _, size := range []int64{1000, 1 << 21} {
			setChunkBytes(t, size)
			expectFailure(t, content, Filter{}, phrase)
		}
	}
}

// FuzzBinaryRecords needs no files, and so tries many more inputs than [FuzzRead] does.
func FuzzBinaryRecords(f *testing.F) {
	games := randomGames(4, 150)
	for _, game := range games {
		f.Add(appendGame(nil, game))
	}
	records, _ := bulletOf(games)
	f.Add(records[:bulletBytes])
	f.Fuzz(func(t *testing.T, content []byte) {
		isSound := func(e *entry) bool {
			var parsed chess.Position
			if err := parsed.Parse(e.AppendFEN(nil)); err != nil || parsed != e.Position {
				t.Fatalf("%v is no position: %v", e.Position, err)
			}
			return true
		}
		size, _ := decodeGame(content, &reading{visit: isSound, findsCaptures: true})
		if size > len(content) {
			t.Errorf("a game has %d of the %d bytes", size, len(content))
		}
		var e entry
		if decodeBullet(&e, content) == nil {
			isSound(&e)
		}
	})
}
