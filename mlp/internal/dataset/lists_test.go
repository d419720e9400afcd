package dataset

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// listsOf writes out each row's entries and target.
func listsOf(d *Dataset) (rows []string) {
	s := d.Train
	for row := range s.Rows() {
		n := d.Schema.Lists.Bags() * s.Sparse.Length(row)
		inputs, values := make([]int32, n), make([]float64, n)
		s.Sparse.Expand(row, inputs, values)
		if !s.Sparse.Valued {
			values = nil
		}
		rows = append(rows, fmt.Sprint(inputs, values, math.Round(1000*s.Y.At(row, 0))/1000))
	}
	return rows
}

func TestLists(t *testing.T) {
	defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
	lines.ChunkBytes = 16
	for content, want := range map[string][]string{
		"+1 900:3 2:-0.25\n\n-1 qid:1\n1 900:8 # note": {"[1 899] [-1 0.375] 1", "[] [] 0", "[899] [1] 1"},
		"1 0:1 999:1\n0 5:1\n":                         {"[0 999] [] 1", "[5] [] 0"},
		"\ufeffTitle\r\nY | Tokens\r\nbee | 3 1 3\r\n\r\n# note\r\nA a|\r\nNA | 9\r\nBEE\t|\t0": {
			"[3 1 3] [] 1", "[] [] 0", "[0] [] 1",
		},
	} {
		expect(t, content, listsOf(mustLoad(t, options(write(t, "a", content)))), want)
	}
	for content, phrase := range map[string]string{
		"1 9000:1\n0 3:x\n":        "line 2: the value of index 3",
		"1 9000:1\n0 5:1 3:1 5:1":  "line 2: the index 5 is given twice",
		"1 9:1\n0 99999999999:1\n": "line 2: the index of",
		"a | 1 2\nb | 1 -2\n":      `line 2: the token "-2"`,
		"a | 1 2\nb 1 2\n":         "line 2: \"b 1 2\" lacks the bar",
	} {
		_, err := Load(Alone{}, options(write(t, "a", content)))
		expectError(t, err, phrase)
	}
}

const kings = "k7/8/8/8/8/8/8/K7 "

func chessOptions(t testing.TB, content string) *Options {
	o := options(write(t, "a", strings.ReplaceAll(content, "@", kings)))
	o.Schema = schema.ForChess(false, 8, 0.5, "")
	return o
}

func TestPositionsAsPeopleSaveThem(t *testing.T) {
	want := []string{"[320 760 760 320] [] 0.866", "[760 320 320 760] [] 0.75"}
	for _, content := range []string{
		"FEN,Evaluation,Result\n@w - - 0 1,+400,1-0\n@b - - 0 1,#-3,1/2-1/2\n",
		"@w - - 0 1 | 400 | 1.0\n@b - - 0 1 | -M3 | 0.5",
		"\ufeffMy games;;;\r\n\r\nid;RESULT;Position;cp\r\n1;1;\"@w\";400\r\n;;;\r\n2;0;@w;\r\n3;0,5;@b;mate -1\r\n",
		"@w\t400\t[1.0]\n@b\t#-0\t[0.5]\n",
	} {
		expect(t, content, listsOf(mustLoad(t, chessOptions(t, content))), want)
	}
	expect(t, "a mate first", len(listsOf(mustLoad(t, chessOptions(t, "@w,#+1\n@b,3\n")))), 2)
	for content, phrase := range map[string]string{
		"fen,score\n@w,1\n@w,0.35\n":            `line 3, column 2: "0.35": a score is whole centipawns`,
		"@w,1\nk7/8/8/8/8/8/8/8 w,1\n":          "line 2, column 1",
		"@w|1|1\n@w|1|-1\n":                     "line 2, column 3",
		"@w,1\n@w\n":                            "line 2: there are 1 fields",
		"fen,depth,nodes\n@w,20,3000\n@b,9,9\n": "no column of scores",
		"a,b\n1,2\n":                            "no FEN",
	} {
		_, err := Load(Alone{}, chessOptions(t, content))
		expectError(t, err, phrase)
	}
}

func FuzzLists(f *testing.F) {
	f.Add("title\nfen;score;result\n@w;#3;1-0\n", true)
	f.Add("a | 1 2 2\nb |\n", false)
	f.Add("1 1:2 500:1\n0 qid:1 3:1e3\n", false)
	f.Fuzz(func(t *testing.T, content string, chess bool) {
		o := chessOptions(t, content)
		if !chess {
			o.Schema = nil
		}
		d, err := Load(Alone{}, o)
		if err != nil {
			expectError(t, err, o.Path)
			return
		}
		defer d.Close()
		if d.Schema.Lists != nil && (len(listsOf(d)) != d.Train.Rows() || d.Schema.Validate() != nil) {
			t.Fatal(d.Schema.Validate())
		}
	})
}

func TestAnUnsignedMateInZeroLosesForTheSideToMove(t *testing.T) {
	d := mustLoad(t, chessOptions(t, "score,fen\n#0,@w\nmate 0,@b\n#+0,@w\n#10,@w\n"))
	for row, want := range []float64{0, 0, 1, 1} {
		expect(t, fmt.Sprint("row ", row), d.Train.Y.At(row, 0), want)
	}
}
