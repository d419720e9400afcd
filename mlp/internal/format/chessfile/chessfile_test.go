package chessfile

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

const resultWeight = 0.25

func newEnv() *input.Env {
	return &input.Env{Store: frame.NewStore(frame.Alone{}, 1<<30), Source: input.Source{Memory: 1 << 30}}
}

func save(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "positions")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func options(filter Filter) *Options {
	return &Options{Schema: schema.ForChess(false, 1, resultWeight, ""), Filter: filter}
}

// tryLoad returns each row as text.
func tryLoad(t testing.TB, content string, filter Filter) (rows []string, err error) {
	env := newEnv()
	defer env.Close()
	if lines.ChunkBytes < 1000 { // these are also decoded twice
		env.Memory = 0
	}
	p, err := Read(env, save(t, content), options(filter))
	if err != nil {
		return nil, err
	}
	for row := range p.Rows {
		fen := schema.PositionAt(&p.Tables[0], row).AppendFEN(nil)
		rows = append(rows, fmt.Sprintf("%s %.6f", fen, p.Tables[1].At(row, 0)))
	}
	return rows, nil
}

func load(t *testing.T, content string, filter Filter) []string {
	t.Helper()
	rows, err := tryLoad(t, content, filter)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func expectFailure(t *testing.T, content string, filter Filter, phrase string) {
	t.Helper()
	_, err := tryLoad(t, content, filter)
	if err == nil || !strings.Contains(err.Error(), phrase) || !strings.Contains(err.Error(), "/positions") {
		t.Errorf("%.80q: the error is %v, and should name the file and say %q", content, err, phrase)
	}
}

func expectRows(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("row %d is %s, not %s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("there are %d rows, and should be %d", len(got), len(want))
	}
}

// describeRow takes a score, and a result from -1 to 1, for the side to move.
func describeRow(fen string, score, result int) string {
	target := (1-resultWeight)/(1+math.Exp(-float64(score)/400)) + resultWeight*float64(result+1)/2
	return fmt.Sprintf("%s %.6f", fen, float32(target))
}

func describeTurns(turns []turn) (rows []string) {
	for _, t := range turns {
		rows = append(rows, describeRow(string(t.AppendFEN(nil)), t.score, t.result))
	}
	return rows
}

func setChunkBytes(t *testing.T, size int64) {
	usual := lines.ChunkBytes
	lines.ChunkBytes = size
	t.Cleanup(func() { lines.ChunkBytes = usual })
}

func (t *turn) fen() string     { return fmt.Sprintf("%s - - 0 %d", t.AppendFEN(nil), t.ply/2+1) }
func (t *turn) uci() string     { return chess.SquareName(t.move.From) + chess.SquareName(t.move.To) }
func (t *turn) white(n int) int { return n * int(t.ForWhite()) }
func (t *turn) outcome() string { return []string{"0-1", "1/2-1/2", "1-0"}[t.white(t.result)+1] }

func textOf(header string, write func(t *turn) string) func([][]turn) string {
	return func(games [][]turn) string {
		text := []string{header}
		for _, t := range slices.Concat(games...) {
			text = append(text, write(&t))
		}
		return strings.Join(text, "")
	}
}

// parquetOf has columns that are not needed too, and row groups of 100.
func parquetOf(games [][]turn) string {
	type record struct {
		Line, FEN string
		Depths    []int32
		CP        *int32
		Mate      *float64
		Result    string
	}
	var records []record
	for _, t := range slices.Concat(games...) {
		score := int32(t.white(t.score))
		records = append(records, record{t.uci(), t.fen(), []int32{1, 2}, &score, nil, t.outcome()})
	}
	var content strings.Builder
	_ = parquet.Write(&content, records, parquet.MaxRowsPerRowGroup(100))
	return content.String()
}

// writers has the formats that hold whole positions. All but the book have moves.
var writers = map[string]func(games [][]turn) string{
	"binpack": func(games [][]turn) string { return string(binpackOf(games)) },
	"Parquet": parquetOf,
	"plain": textOf("", func(t *turn) string {
		return fmt.Sprintf("fen %s\nmove %s\nscore %d\nply %d\nresult %d\ne\n",
			t.fen(), t.uci(), t.score, t.ply, t.result)
	}),
	"EPD": textOf("\ufeff", func(t *turn) string {
		return fmt.Sprintf("%s - - id \"a; ce 1\"; sm %s; ce %d;c9 %q; fmvn %d;\r\n",
			t.AppendFEN(nil), t.uci(), t.score, t.outcome(), t.ply/2+1)
	}),
	"EPD for White": textOf("", func(t *turn) string {
		return fmt.Sprintf("%s bm %s; ce %d; c9 %q;\n\n", t.fen(), t.uci(), t.white(t.score), t.outcome())
	}),
	"book": textOf("", func(t *turn) string {
		return fmt.Sprintf("%s [%.1f] %d\n", t.fen(), float64(t.white(t.result)+1)/2, t.white(t.score))
	}),
	"CSV": textOf("line,fen,cp,result\n", func(t *turn) string {
		return fmt.Sprintf("%s a1a8,%s,%d,%s\n", t.uci(), t.fen(), t.white(t.score), t.outcome())
	}),
}

// bulletOf takes the turns in which White is to move.
func bulletOf(games [][]turn) (content []byte, turns []turn) {
	turns = slices.DeleteFunc(slices.Concat(games...), func(t turn) bool { return t.Mover() == chess.Black })
	for _, t := range turns {
		content = binary.LittleEndian.AppendUint64(content, t.Occupied())
		content = append(content, packedPieces(&t.Position, func(_, piece int) int { return piece/6*8 + piece%6 })...)
		content = binary.LittleEndian.AppendUint16(content, uint16(t.score))
		content = append(content, byte(t.result+1), byte(t.KingSquare(0)), byte(t.KingSquare(1)^56), 0, 0, 0)
	}
	return content, turns
}

func TestEveryFormatIsReadInChunksOfAnySize(t *testing.T) {
	games := randomGames(16, 200)
	for _, t := range games[1][1:] { // as in a file that has been shuffled
		games = append(games, []turn{t})
	}
	want := describeTurns(slices.Concat(games...))
	for _, size := range []int64{333, 1 << 21} {
		setChunkBytes(t, size)
		for name, write := range writers {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) { expectRows(t, load(t, write(games), Filter{}), want) })
		}
		content, turns := bulletOf(games)
		expectRows(t, load(t, string(content), Filter{}), describeTurns(turns))
	}
}

func TestFilters(t *testing.T) {
	games := randomGames(16, 200)
	var kept []turn
	for _, game := range games {
		for _, t := range game {
			next := t.Game
			if next.Play(t.move) == nil && next.Pieces() == t.Pieces() && !t.InCheck() && t.ply >= 11 {
				kept = append(kept, t)
			}
		}
	}
	filter := Filter{Checks: true, Captures: true, Plies: 11}
	for name, write := range writers {
		if name != "book" {
			expectRows(t, load(t, write(games), filter), describeTurns(kept))
		}
	}
	expectFailure(t, writers["book"](games), filter, "--skip captures needs each position's move")
	records, _ := bulletOf(games)
	expectFailure(t, string(records), Filter{Plies: 1}, "--skip-plies needs")

	filter.Share = 0.75
	some := load(t, writers["binpack"](games), filter)
	if share := float64(len(some)) / float64(len(kept)); math.Abs(share-0.25) > 0.05 {
		t.Errorf("%v of the positions are kept", share)
	}
	setChunkBytes(t, 999)
	expectRows(t, load(t, writers["plain"](games), filter), some)
	filter.Seed++
	if slices.Equal(load(t, writers["plain"](games), filter), some) {
		t.Error("another seed keeps the same positions")
	}
}

func TestPositionsThatStockfishMarksAreSkipped(t *testing.T) {
	games := randomGames(1, 200)
	games[0][3].score = noScore
	want := slices.Delete(describeTurns(games[0]), 3, 4)
	expectRows(t, load(t, writers["binpack"](games), Filter{}), want)
	expectRows(t, load(t, writers["plain"](games), Filter{}), want)
}

const kings = "k7/8/8/8/8/8/8/K7 "

func TestResultsAloneAndMates(t *testing.T) {
	want := []string{kings + "w 1.000000", kings + "b 0.000000"}
	for _, content := range []string{
		`@w - - c9 "1-0";` + "\n" + `@b - - c9 "1-0";`,
		"@w - - dm 3;\n@b - - dm -2;",
		"@w - - 0 1 [1.0]\n@b - - 0 1 [1.0]",
		`@w - - "1-0";` + "\n" + `@b - - "1-0";`,
		"@w - - 5 9 1-0\n@b - - 1-0",
		"fen @w - - 0 1\nresult 1\ne\nfen @b - - 0 1\nresult -1\ne",
	} {
		expectRows(t, load(t, strings.ReplaceAll(content, "@", kings), Filter{}), want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	const record = "fen @w - - 0 1\nscore 1\ne\n"
	setChunkBytes(t, 40)
	for content, phrase := range map[string]string{
		"@w - - ce 1;\n\n@w - - ce x;":                   `line 3: "ce x": a score is`,
		"@w - - ce 1;\nk7/8 w - - ce 1;":                 `line 2: "k7/8 w - -": the board`,
		`@w - - bm Ka2; id "1";`:                         "neither a score nor a result",
		"@w - - 0 1 [1.0] 5\n@w - - 0 1\n":               "line 2: no result",
		"@w - - 0 1 [1.0] 5\n@w - - 0 1 [2] 5\n":         `line 2: "[2]": a result is`,
		record + record + "fen @w - - 0 1\nscore 1\n":    "line 8: a record is",
		record + "score 1\ne\n" + record:                 "line 4: a record is",
		record + "fen @w - - 0 1\nresult 2\ne\n":         `line 5: "2": a result is 1, 0 or -1`,
		record + record + "fen @w - - 0 1\ndepth 2\ne\n": `line 8: "depth"`,
	} {
		expectFailure(t, strings.ReplaceAll(content, "@", kings), Filter{}, phrase)
	}
	records, _ := bulletOf(randomGames(3, 100))
	expectFailure(t, string(records[:100]), Filter{}, "byte 96: the file ends within a record")
	records[64+26] = 3
	expectFailure(t, string(records), Filter{}, "byte 64: the result")
	records[27]++
	expectFailure(t, string(records), Filter{}, "byte 0: the kings")
}

// FuzzRead holds that a file is read alike in chunks of two sizes, or else gives an error that names it.
func FuzzRead(f *testing.F) {
	games := randomGames(9, 5)
	for _, write := range writers {
		f.Add(write(games))
	}
	records, _ := bulletOf(games)
	f.Add(string(records))
	f.Fuzz(func(t *testing.T, content string) {
		whole, err := tryLoad(t, content, Filter{Checks: true})
		setChunkBytes(t, 160)
		cut, cutErr := tryLoad(t, content, Filter{Checks: true})
		if err != nil && !strings.Contains(err.Error(), "/positions") {
			t.Error(err)
		}
		if cutErr == nil && (err != nil || !slices.Equal(whole, cut)) {
			t.Errorf("in chunks it is %q, and whole it is %q, %v", cut, whole, err)
		}
	})
}

// BenchmarkRead loads a file of a million positions on one core.
func BenchmarkRead(b *testing.B) {
	games := slices.Repeat(randomGames(100, 200), 100)
	records, _ := bulletOf(games)
	for name, content := range map[string][]byte{"binpack": binpackOf(games), "bullet": slices.Repeat(records, 2)} {
		b.Run(name, func(b *testing.B) {
			path, positions := save(b, string(content)), 0
			for b.Loop() {
				env := newEnv()
				p, err := Read(env, path, options(Filter{}))
				if err != nil {
					b.Fatal(err)
				}
				positions += p.Rows
				env.Close()
			}
			b.ReportMetric(float64(positions)/b.Elapsed().Seconds()/1e6, "Mpositions/s")
		})
	}
}
