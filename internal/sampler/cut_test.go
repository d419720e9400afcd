package sampler

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomCut(random *rand.Rand) Cut {
	lanes := 1 + random.IntN(9)
	return Cut{
		Bytes:   1 + random.Int64N(1<<(1+random.IntN(60))),
		Windows: 1 + random.IntN(20),
		Strata:  lanes * (1 + random.IntN(4)),
		Lanes:   lanes,
	}
}

func TestAnEpochsBlocksTileTheData(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		c, seed := randomCut(random), random.Uint64()
		var shuffled, inOrder []Span
		for at := (Place{Epoch: 3}); at.Epoch == 3; at = c.After(at) {
			for lane := range c.Lanes {
				shuffled = append(shuffled, c.Shuffled(seed, at, lane)...)
				inOrder = append(inOrder, c.InOrder(at, lane)...)
			}
		}
		slices.SortFunc(shuffled, func(a, b Span) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
		for _, blocks := range [][]Span{shuffled, inOrder} {
			end := 0
			for _, block := range blocks {
				if block.Start != end {
					t.Fatalf("%+v: a block ends at %d, and the next is %v", c, end, block)
				}
				end = block.End
			}
			if int64(end) != c.Bytes {
				t.Fatalf("%+v: the blocks end at %d", c, end)
			}
		}
	}
}

func TestEachWindowSpansTheDataAndEpochsDiffer(t *testing.T) {
	c := Cut{Bytes: 1 << 40, Windows: 1000, Strata: 8, Lanes: 1}
	first := c.Shuffled(7, Place{Window: 5}, 0)
	for stratum, block := range first {
		if block.Start>>37 != stratum {
			t.Errorf("the block %v is not in stratum %d", block, stratum)
		}
	}
	for _, other := range [][]Span{c.Shuffled(8, Place{Window: 5}, 0), c.Shuffled(7, Place{Epoch: 1, Window: 5}, 0)} {
		if slices.Equal(first, other) {
			t.Error("another seed or epoch has the same window")
		}
	}
}

func TestProgressIsWholeOnlyBetweenEpochs(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		c, rows := randomCut(random), 2+random.IntN(1<<random.IntN(45))
		last := 0
		for at := (Place{}); at.Epoch < 2; at = c.After(at) {
			at.Columns = 1 + random.IntN(5)
			for at.Column = 0; at.Column < at.Columns; at.Column++ {
				now := c.Progress(at, rows)
				if now < last || now/rows != at.Epoch || (now%rows == 0) != (at.Window+at.Column == 0) {
					t.Fatalf("%+v of %d rows: %+v is at %d, after %d", c, rows, at, now, last)
				}
				last = now
			}
		}
	}
}

func TestHandsHaveEachRowOnceHoweverTheyAreShared(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for trial := range 1000 {
		rows, grain, inOrder := 1+random.IntN(500), 1+random.IntN(40), trial%4 == 0
		deal, uses := NewDeal(rows, grain, inOrder), make([]int, rows)
		cut := random.IntN(rows + 1)
		for column := 0; column < deal.Columns; {
			most := grain * (1 + random.IntN(3))
			hand := deal.Hand(column, most)
			column += hand.Columns
			batch := make([]int, hand.Samples())
			before := hand.Before(cut)
			hand.Rows(batch[:before], 0)
			hand.Start = before
			hand.Rows(batch[before:], 0)
			if len(batch) == 0 || len(batch) > most || !slices.IsSorted(batch) {
				t.Fatalf("%+v: a batch of at most %d is %v", deal, most, batch)
			}
			if at, _ := slices.BinarySearch(batch, cut); at != before {
				t.Fatalf("%+v: %d of %v come before %d", deal, before, batch, cut)
			}
			even := float64(len(batch)*cut) / float64(rows)
			if gap := float64(before) - even; !inOrder && max(gap, -gap) > float64(2*hand.Columns) {
				t.Fatalf("%+v: the first %d rows have %d of a batch of %d", deal, cut, before, len(batch))
			}
			for _, row := range batch {
				uses[row]++
			}
		}
		if slices.Min(uses) != 1 || slices.Max(uses) != 1 {
			t.Fatalf("%+v uses its rows %v times", deal, uses)
		}
	}
}
