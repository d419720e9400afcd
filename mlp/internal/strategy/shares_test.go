package strategy

import (
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/optim"
)

func TestSharesCoverEachBatchOnce(t *testing.T) {
	for _, a := range append([]plan.Aggregate{{}}, plan.Aggregates...) {
		for _, size := range []int{1, 2, 3, 7} {
			for _, balance := range []bool{false, true} {
				p := plan.New(plan.Request{
					Net:       kernels.Net{Widths: []int{100, 100, 10}},
					Element:   simd.Float32,
					Optimizer: optim.Defaults("adam"),
					Batch:     300,
					Balance:   balance,
					Aggregate: a.Name,
					Data:      plan.Data{Rows: 1000},
					Cluster:   plan.Cluster{Ranks: size, Nodes: 1, GPUs: a.NeedsGPUs},
				})
				for _, n := range []int{1, 100, 300} {
					expectCover(t, p, n)
				}
			}
		}
	}
}

func expectCover(t *testing.T, p *plan.Plan, n int) {
	t.Helper()
	end := 0
	for rank := range p.Cluster.Ranks {
		shares := NewShares(p, Find[float32](p.Strategy).Traits, rank)
		lo, hi := shares.Of(n)
		if lo != end || hi < lo || hi-lo > shares.Capacity() {
			t.Errorf("%s: rank %d takes %d to %d of %d, with room for %d",
				p.Strategy, rank, lo, hi, n, shares.Capacity())
		}
		end = hi
	}
	if end != n {
		t.Errorf("%s: %d ranks take %d of %d samples", p.Strategy, p.Cluster.Ranks, end, n)
	}
}
