package stream

import (
	"math"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/dataset"
)

// A Layout is all that a stream's order and schedule depend on, beside the seed and the files. A run stores it.
type Layout struct {
	sampler.Cut
	// Rows is the estimate of an epoch's.
	Rows int `json:"rows"`
}

// DefaultWindow returns the memory of a window on nodes with a limit. A node holds two windows, the sample and the
// validation rows. Past 2.5 GiB the limit makes no difference, so unlike machines mostly agree on the order.
func DefaultWindow(limit int) int { return min(max(limit/10, 1<<20), 256<<20) }

// NewLayout cuts data for windows of about so much memory.
//
// More strata mix the rows better, and more lanes share the reading among more nodes. But a block should be large
// enough for a disk, and for the format: to read a few rows of Parquet takes a page of each column. Data that is sorted
// by class needs each class in each window, whatever that costs.
func NewLayout(s dataset.Shape, window int) Layout {
	const (
		leastBlockBytes         = 32 << 10
		leastStrata, mostStrata = 4, 256
		strataInRun             = 3
		leastLaneBytes          = 512 << 10 // which repay setting up a reader
		leastLanes, mostLanes   = 16, 256
	)
	windows := int(math.Ceil(float64(s.Bytes) * s.MemoryPerByte / float64(window)))
	bytes := s.Bytes / int64(windows)
	strata := max(min(int(bytes/leastBlockBytes), mostStrata), leastLanes)
	strata = max(min(strata, int(bytes/max(s.Grain, 1))), leastStrata)
	mostForRuns := 4096
	if s.Grain > leastBlockBytes {
		mostForRuns = 64
	}
	strata = max(strata, min(strataInRun*s.Runs, mostForRuns))
	lanes := min(max(window/leastLaneBytes, leastLanes), mostLanes, strata)
	each := (strata + lanes/2) / lanes
	return Layout{
		Cut:  sampler.Cut{Bytes: s.Bytes, Windows: windows, Strata: lanes * each, Lanes: lanes},
		Rows: max(s.Rows, 2),
	}
}
