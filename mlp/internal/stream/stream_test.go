package stream

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/frame"
)

func TestRanksShareEachBatchAndNodesReadTheirPart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		tallies := make([]tally, 1+random.IntN(20))
		for i := range tallies {
			tallies[i].Rows = random.IntN(3) * random.IntN(50)
		}
		tallies[0].Rows++
		starts := runningTotals(tallies)
		claims := make([]claim, 1+random.IntN(30))
		nodes, total := 1+random.IntN(len(claims)), 0
		for rank := range claims {
			claims[rank] = claim{Node: rank % nodes, Weight: random.IntN(4) + max(1-rank, 0)}
			total += claims[rank].Weight
		}
		deal := sampler.NewDeal(starts[len(tallies)].Rows, 1+random.IntN(64), false)
		hand := deal.Hand(random.IntN(deal.Columns), random.IntN(200))
		rows, uses := make([]int, hand.Samples()), make([]int, hand.Samples())
		hand.Rows(rows, 0)
		for rank := range claims {
			s := shareOf(claims, rank, len(tallies))
			firstLane, endLane := s.lanes()
			if most := s.all*len(tallies)/total + 2; endLane-firstLane > most {
				t.Fatalf("a node with %d of %d reads %d of %d lanes", s.all, total, endLane-firstLane, len(tallies))
			}
			first, end := s.rows(starts)
			lo, hi := s.of(hand.Before(first), hand.Before(end))
			for i := lo; i < hi; i++ {
				uses[i]++
				if s.own == 0 || rows[i] < starts[firstLane].Rows || rows[i] >= starts[endLane].Rows {
					t.Fatalf("%+v gets row %d of %v", s, rows[i], starts)
				}
			}
		}
		for i, n := range uses {
			if n != 1 {
				t.Fatalf("%v: sample %d is taken %d times", claims, i, n)
			}
		}
	}
}

func TestAWindowKeepsItsSizeHoweverLargeTheData(t *testing.T) {
	const window = 16 << 20
	for bytes := int64(1); bytes < 1<<56; bytes *= 37 {
		for _, grain := range []int64{0, 1 << 20, 1 << 30} {
			shape := dataset.Shape{Bytes: bytes, Rows: int(bytes / 3), MemoryPerByte: 12, Grain: grain, Runs: 10}
			l := NewLayout(shape, window)
			if l.Bytes/int64(l.Windows)*12 > window || l.Strata%l.Lanes != 0 || l.Strata < 2*shape.Runs {
				t.Fatalf("%+v has the layout %+v", shape, l)
			}
			if end := l.Progress(sampler.Place{Epoch: 3}, l.Rows); end != 3*max(shape.Rows, 2) {
				t.Fatalf("%+v: three epochs end at %d", l, end)
			}
		}
	}
}

// BenchmarkLanesOfNPY has a thread read a window of rows of 54 inputs and a class.
func BenchmarkLanesOfNPY(b *testing.B) {
	const rows, columns, window = 200_000, 55, 16 << 20
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = rand.Float32()
		if i%columns == columns-1 {
			values[i] = float32(rand.IntN(7))
		}
	}
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d), }\n", rows, columns)
	content := fmt.Appendf(nil, "\x93NUMPY\x01\x00%c\x00%s%s", len(header), header, simd.As[byte](values))
	o := &dataset.Options{Path: filepath.Join(b.TempDir(), "a.npy"), Memory: 1 << 30, Normalize: true}
	if err := os.WriteFile(o.Path, content, 0o600); err != nil {
		b.Fatal(err)
	}
	always := dataset.Streaming{Use: new(true), Window: window}
	blocks, err := dataset.OpenBlocks(frame.Alone{}, o.Source, always, o.FirstRows)
	if err != nil {
		b.Fatal(err)
	}
	d, err := blocks.Load(frame.Alone{}, o)
	if err != nil {
		b.Fatal(err)
	}
	defer d.Close()
	s := &Stream{Blocks: blocks, Layout: NewLayout(blocks.Shape, window), Shuffle: true}
	s.window.form = formOf(&d.Train.Samples, false, simd.Float32)
	var r reader
	lanes, read := make([]lane, s.Layout.Lanes), 0
	for at := (sampler.Place{}); b.Loop(); at = s.Layout.After(at) {
		for i := range lanes {
			if err := s.read(&r, &lanes[i], at, i); err != nil {
				b.Fatal(err)
			}
			read += lanes[i].Rows
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(read), "ns/row")
}
