package mlp

import (
	"cmp"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A workspace is one goroutine's memory for a block of rows.
type workspace struct {
	schema.Buffer
	set sampler.Set
}

// blockRowsOf returns enough rows to repay starting a goroutine, and few enough for their records to stay in a cache.
func blockRowsOf(m *model.Model) int {
	const leastWork, mostValues, least, most = 1 << 26, 1 << 18, 16, 1024
	byWork := leastWork / (len(m.Members()) * model.RowWork(m.Net))
	rows := max(least, min(most, byWork, mostValues/max(m.Schema.RecordWidth(), 1)))
	return 1 << (bits.Len(uint(rows)) - 1) // so that a block is whole batches of a device
}

// newValues returns room for the results of some rows. Many get huge pages, whose first use costs far less.
func (m *Model) newValues(rows int) []float64 {
	const many = 1 << 19
	n := rows * m.schema.ValueWidth()
	if n < many {
		return make([]float64, n)
	}
	return simd.Alloc[float64](n)
}

// inBlocks has goroutines take blocks of the rows in turn. Its error is that of the first block which has one.
func (m *Model) inBlocks(rows int, predict func(w *workspace, lo, hi int) error) error {
	blocks := (rows + m.blockRows - 1) / m.blockRows
	take := func(block int) error {
		w := m.workspaces.Get().(*workspace)
		defer m.workspaces.Put(w)
		return predict(w, block*m.blockRows, min((block+1)*m.blockRows, rows))
	}
	if blocks == 1 {
		return take(0)
	}
	var taken atomic.Int64
	errs := make([]error, blocks)
	work := func() {
		for block := int(taken.Add(1) - 1); block < blocks; block = int(taken.Add(1) - 1) {
			errs[block] = take(block)
			if errs[block] != nil {
				taken.Store(int64(blocks))
			}
		}
	}
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), blocks) - 1 {
		others.Go(work)
	}
	work()
	others.Wait()
	return cmp.Or(errs...)
}

// predict answers for samples that are the rows from lo on, in those of the two slices that are not nil.
func (m *Model) predict(w *workspace, samples kernels.Samples, lo int, classes []int, values []float64) error {
	if classes != nil {
		classes = classes[lo:]
	}
	if values != nil {
		values = values[lo*m.schema.ValueWidth():]
	}
	w.set = *sampler.Whole(samples)
	if row := m.predictor.Predict(&w.set, 0, samples.X.Rows, 1, classes, values); row >= 0 {
		return model.Overflow(lo + row)
	}
	return nil
}
