package plan

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func widths(all ...int) change { return func(r *Request) { r.Net.Widths = all } }

func onCluster(ranks, nodes int) change {
	return func(r *Request) {
		r.Cluster = Cluster{Ranks: ranks, Nodes: nodes, OneCoreEach: true}
		r.Data.Rows = 10_000_000
	}
}

var (
	tabular = widths(54, 64, 64, 64, 7)
	fashion = widths(784, 256, 128, 10)
	wide    = widths(1024, 1024, 1024, 1024, 10)
)

func TestTheCheapestStrategyIsChosen(t *testing.T) {
	const some, all = -1, 0 // of the ranks
	for _, c := range []struct {
		name                string
		net                 change
		batch, ranks, nodes int
		aggregate           string
		sharers             int
	}{
		{"tabular", tabular, 256, 2, 1, "root", all},
		{"narrow", widths(41, 100, 50, 3), 200, 2, 1, "root", all},
		{"medium", widths(617, 300, 150, 26), 96, 2, 1, "root", all},
		{"Fashion-MNIST", fashion, 128, 2, 1, "root", all},
		{"wide", wide, 1024, 2, 1, "root", all},

		{"two samples a rank", widths(5, 64, 64, 3), 64, 32, 1, "root", 1},
		{"a small batch on a large net", wide, 64, 32, 1, "activations", all},
		{"a few ranks", tabular, 4096, 8, 1, "root", all},
		{"a node", tabular, 4096, 32, 1, "sharded", all},
		{"a large node", fashion, 2048, 128, 1, "sharded", some},
		{"a batch that hides rank 0's sum", fashion, 65_536, 32, 1, "root", all},
		{"the same between nodes", wide, 65_536, 64, 8, "root", all},
		{"16 nodes", fashion, 65_536, 512, 16, "sharded", all},
		{"128 nodes", wide, 1 << 20, 4096, 128, "sharded", all},
		{"128 nodes for a small batch", wide, 1024, 4096, 128, "sharded", some},
		{"128 nodes for a small step", tabular, 256, 4096, 128, "root", 1},
	} {
		p := planOf(c.net, batchOf(c.batch), onCluster(c.ranks, c.nodes))
		sharers := p.Sharers(c.batch)
		if sharers == c.ranks {
			sharers = all
		} else if sharers > 1 {
			sharers = some
		}
		if p.Aggregate != c.aggregate || sharers != c.sharers {
			t.Errorf("%s: %s on %d ranks", c.name, p.Aggregate, p.Sharers(c.batch))
		}
	}
}

func TestARunOfAnEarlyReleaseStaysOnRankZero(t *testing.T) {
	if p := planOf(batchOf(65_536), onCluster(512, 16), legacy); p.Aggregate != "root" {
		t.Error(p.Aggregate)
	}
}

func TestThePlanIsNeverFarFromTheBest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(1, 200).Draw(t, "nodes")
		ranks := nodes * rapid.IntRange(1, 128).Draw(t, "ranks a node")
		batch := 1 << rapid.IntRange(0, 20).Draw(t, "log of the batch")
		net := widths(rapid.SliceOfN(rapid.IntRange(1, 2000), 2, 5).Draw(t, "widths")...)
		plan := func(aggregate string) *Plan {
			return planOf(net, batchOf(batch), onCluster(ranks, nodes), asking(aggregate))
		}
		chosen := plan("")
		for _, aggregate := range []string{"root", "sharded"} {
			asked := plan(aggregate)
			if asked.Aggregate != aggregate || asked.Sharers(batch) != ranks {
				t.Fatalf("%s gives %s on %d ranks", aggregate, asked.Aggregate, asked.Sharers(batch))
			}
			if !(chosen.StepTime(batch) <= nearTheBest*asked.StepTime(batch)) {
				t.Fatalf("%s takes %v s, and %s %v", chosen.Aggregate, chosen.StepTime(batch), aggregate,
					asked.StepTime(batch))
			}
		}
		again := chosen.Workload().Plan(batch, ranks, nodes)
		if again.StepTime(batch) != chosen.StepTime(batch) || math.IsInf(again.StepTime(batch), 0) {
			t.Fatalf("the workload takes %v s, and its plan %v", again.StepTime(batch), chosen.StepTime(batch))
		}
	})
}

func TestIdleRanksAreToldTheBatchThatWouldUseThem(t *testing.T) {
	for _, changes := range [][]change{
		{tabular, onCluster(32, 1), batchOf(16)},
		{fashion, onCluster(512, 16), batchOf(2048)},
		{fashion, onCluster(32, 1), batchOf(256), asking("root")},
		{fashion, onCluster(32, 1), batchOf(16), asynchronous},
		{touching(100), onCluster(64, 8), batchOf(16)},
		{onCluster(9, 1), onGPUs, batchOf(3)},
	} {
		p := planOf(changes...)
		idling := p.Idling()
		if idling == nil {
			t.Fatalf("%d ranks are busy with a batch of %d", p.Cluster.Ranks, p.Batch)
		}
		enough := planOf(append(changes, batchOf(idling.Batch))...)
		half := planOf(append(changes, batchOf(idling.Batch/2))...)
		if enough.Idling() != nil || half.Idling() == nil {
			t.Errorf("%+v does not name the least batch for %d ranks", idling, p.Cluster.Ranks)
		}
	}
	fewRows := func(r *Request) { r.Data.Rows = 100 }
	if got := planOf(tiny, onCluster(32, 1), fewRows).Idling(); *got != (Idling{Ranks: 31, Of: 32}) {
		t.Errorf("100 rows give %+v", got)
	}
}

// Each piece costs every rank a claim, and one rank of each node a message.
func TestPiecesGrowWithTheNodesAndNotTheRanks(t *testing.T) {
	for cluster, want := range map[[2]int]int{{32, 1}: 32, {64, 8}: 8, {512, 16}: 32, {4096, 128}: 128} {
		if got := planOf(onCluster(cluster[0], cluster[1])).Pieces(1<<20, true); got != want {
			t.Errorf("%v makes %d pieces, not %d", cluster, got, want)
		}
	}
}
