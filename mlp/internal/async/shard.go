package async

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// A shard is the weights that one server updates: some rows of the table, and a range of the dense layers.
// Either may be empty.
type shard struct {
	rank             int
	firstRow, endRow int
	width            int // of a row
	lo, hi           int
}

// A span is elements [lo, hi) of a layout.
type span struct{ lo, hi int }

// spans returns where the shard's rows lie, and then its dense range.
func (s *shard) spans() [2]span {
	return [2]span{{s.firstRow * s.width, s.endRow * s.width}, {s.lo, s.hi}}
}

// cutShards divides a layout evenly among the servers, at cache lines.
func cutShards[T simd.Float](layout *kernels.Layout, servers []int) []shard {
	table, line := layout.Table(), simd.Line[T]()
	shards := make([]shard, len(servers))
	for i, rank := range servers {
		s := shard{rank: rank, width: table.Stride}
		s.firstRow, s.endRow = ranks.EvenShare(table.Rows, i, len(servers))
		firstLine, endLine := ranks.EvenShare((layout.Size-table.End())/line, i, len(servers))
		s.lo = table.End() + firstLine*line
		s.hi = table.End() + endLine*line
		shards[i] = s
	}
	return shards
}

// placeServers takes n ranks from the nodes in turn, so that each server has a network link of its own if it can.
// Rank 0 is the first.
func placeServers(nodes [][]int, n int) (servers []int) {
	for depth := 0; len(servers) < n; depth++ {
		for _, node := range nodes {
			if depth < len(node) && len(servers) < n {
				servers = append(servers, node[depth])
			}
		}
	}
	return servers
}
