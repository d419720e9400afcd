package chess

import (
	"math/bits"
	"slices"
	"strings"
	"testing"
)

func parse(t *testing.T, fen string) (p Position) {
	t.Helper()
	if err := p.Parse([]byte(fen)); err != nil {
		t.Fatal(err)
	}
	return p
}

func squares(set uint64) (all []int) {
	for ; set != 0; set &= set - 1 {
		all = append(all, bits.TrailingZeros64(set))
	}
	return all
}

// canCastle adds the rules that [Game.Targets] leaves out.
func canCastle(g *Game, king, rook int) bool {
	way := 1
	if rook < king {
		way = -1
	}
	for square := king + way; square != rook; square += way {
		if g.Occupied()>>square&1 != 0 {
			return false
		}
	}
	return !g.InCheck() && !g.attacked(king+way, 1-g.Mover())
}

// paths counts the legal games of so many plies.
func paths(t *testing.T, g *Game, plies int) (n int) {
	if plies == 0 {
		return 1
	}
	for _, from := range squares(g.Own()) {
		targets, rooks := g.Targets(from)
		promotions := []int{0}
		if g.Promotes(from) {
			promotions = []int{Knight, Bishop, Rook, Queen}
		}
		for _, to := range squares(targets | rooks) {
			if rooks>>to&1 != 0 && !canCastle(g, from, to) {
				continue
			}
			for _, kind := range promotions {
				next, move := *g, Move{from, to, kind}
				if err := next.Play(move); err != nil || g.Captures(move) != (next.Pieces() < g.Pieces()) {
					t.Fatalf("%s, %v: %v", g.AppendFEN(nil), move, err)
				}
				if !next.attacked(next.KingSquare(g.Mover()), next.Mover()) {
					n += paths(t, &next, plies-1)
				}
			}
		}
	}
	if fen := string(g.AppendFEN(nil)); parse(t, fen) != g.Position {
		t.Fatalf("%s is stored as %v", fen, g.Position)
	}
	return n
}

// The counts are those that engines test their move generators by.
func TestMovesAreThoseOfChess(t *testing.T) {
	const whiteRooks, blackRooks = 0x81, 0x81 << 56
	for _, c := range []struct {
		fen          string
		rooks        uint64
		plies, paths int
	}{
		{"r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w", whiteRooks | blackRooks, 3, 97862},
		{"8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w", 0, 4, 43238},
		{"r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w", blackRooks, 3, 9467},
	} {
		g := Game{Position: parse(t, c.fen)}
		g.Start(c.rooks, 0)
		if n := paths(t, &g, c.plies); n != c.paths {
			t.Errorf("%s has %d games of %d plies, not %d", c.fen, n, c.plies, c.paths)
		}
	}
}

func TestAPawnThatIsPinnedCannotTakeInPassing(t *testing.T) {
	for fen, want := range map[string]int{"8/8/8/8/k2p3R/8/4P3/4K3 w": 1, "8/8/8/8/k2p4/8/4P3/4K3 w": 2} {
		g := Game{Position: parse(t, fen)}
		g.Start(0, 0)
		err := g.Play(Move{From: 12, To: 28})
		if targets, _ := g.Targets(27); err != nil || bits.OnesCount64(targets) != want {
			t.Errorf("%s: after e4, the pawn on d4 can go to %v; %v", fen, squares(targets), err)
		}
	}
}

func TestCapturesAsWritten(t *testing.T) {
	p := parse(t, "4k3/8/5n2/3pP3/8/8/8/4K2R w")
	for moves, want := range map[string]bool{
		"e5f6": true, "e5d6 e8d8": true, "exf6+": true, "Rxh8": true,
		"e5e6 f6e4": false, "e1h1": false, "e1g1": false, "O-O": false, "Rh8+ Kxh8": false, "0000": false, "": false,
	} {
		if p.CapturesAsWritten([]byte(moves)) != want {
			t.Errorf("%q captures: %v", moves, !want)
		}
	}
}

func TestKingMaps(t *testing.T) {
	const fen = "8/8/k7/8/8/8/4P1K1/8 b" // a6, e2 and g2
	for text, want := range map[string][]int32{
		"# by rank\n[0, 0, 0, 0,\n 1, 1, 1, 1, // g2\n" + strings.Repeat("2 ", 24) + "]": {
			2*768 + 320 + 16, 2*768 + 384 + 52, 2*768 + 704 + 54, 768 + 11, 768 + 320 + 9, 768 + 704 + 47,
		},
		strings.Repeat("0 0 0 0 5 5 5 5\n", 8): {
			320 + 16, 384 + 52, 704 + 54, 5*768 + 12, 5*768 + 320 + 14, 5*768 + 704 + 40,
		},
	} {
		m, err := ParseKingMap(text)
		if err != nil {
			t.Fatal(err)
		}
		p, got := parse(t, fen), make([]int32, 6)
		m.Apply(&p)
		p.Inputs(got, true)
		slices.Sort(got[:3])
		slices.Sort(got[3:])
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	for text, phrase := range map[string]string{
		"0 1 2": "not 3", "0\n1 x": `line 2: "x"`, strings.Repeat("32 ", 32): "at most 31",
		strings.Repeat("0 ", 64): "at least 2",
	} {
		if _, err := ParseKingMap(text); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzKingMap(f *testing.F) {
	f.Add(strings.Repeat("0, 1, // a\n", 16))
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ParseKingMap(text)
		if err != nil {
			return
		}
		p, inputs := parse(t, "7k/8/8/8/8/8/8/K7 w"), make([]int32, 4)
		m.Apply(&p)
		p.Inputs(inputs, true)
		if int(slices.Max(inputs)) >= Features*m.Buckets() {
			t.Fatal(inputs)
		}
	})
}
