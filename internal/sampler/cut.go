package sampler

import "math/bits"

// A Cut is the order of data that is streamed. The data's bytes are cut into equal strata, and each stratum into as
// many blocks as an epoch has windows. A window has one block from every stratum, drawn by the seed, so each window is
// spread evenly over the data, and all have the same number of bytes. The strata are dealt to the lanes in turn.
// A lane's blocks of one window are read together, and their rows shuffled.
type Cut struct {
	Bytes   int64 `json:"bytes"`
	Windows int   `json:"windows"`
	Strata  int   `json:"strata"` // a multiple of Lanes
	Lanes   int   `json:"lanes"`
}

// A Place is how far a stream has come: so many of a window's columns are done. A [Deal] explains columns.
type Place struct {
	Epoch   int `json:"epoch"`
	Window  int `json:"window"`
	Column  int `json:"column"`
	Columns int `json:"columns"` // 0 at the start of a window
}

// BlockBytes returns the size of a block, rounded down.
func (c *Cut) BlockBytes() int64 { return c.Bytes / int64(c.Strata*c.Windows) }

// Shuffled returns a lane's blocks in a window, in ascending order.
func (c *Cut) Shuffled(seed uint64, at Place, lane int) (blocks []Span) {
	for stratum := lane; stratum < c.Strata; stratum += c.Lanes {
		drawn := []int{at.Window}
		permute(drawn, c.Windows, Mix(Mix(^seed, uint64(at.Epoch)), uint64(stratum)))
		block := stratum*c.Windows + drawn[0]
		blocks = append(blocks, Span{c.edge(block), c.edge(block + 1)})
	}
	return blocks
}

// InOrder returns a lane's blocks in a window, if windows and their lanes follow the order of the data.
func (c *Cut) InOrder(at Place, lane int) []Span {
	each := c.Strata / c.Lanes
	first := at.Window*c.Strata + lane*each
	return []Span{{c.edge(first), c.edge(first + each)}}
}

// edge returns the byte that a block starts at.
func (c *Cut) edge(block int) int {
	hi, lo := bits.Mul64(uint64(block), uint64(c.Bytes))
	offset, _ := bits.Div64(hi, lo, uint64(c.Strata*c.Windows))
	return int(offset)
}

// After returns the start of the window that follows a place's.
func (c *Cut) After(at Place) Place {
	if at.Window+1 == c.Windows {
		return Place{Epoch: at.Epoch + 1}
	}
	return Place{Epoch: at.Epoch, Window: at.Window + 1}
}

// Progress returns the samples that come before a place, if every epoch has so many rows, which are at least 2.
// It is a multiple of them only between epochs. So a schedule needs no more than an estimate of the rows.
func (c *Cut) Progress(at Place, rows int) int {
	if at.Window == 0 && at.Column == 0 {
		return at.Epoch * rows
	}
	windows := float64(at.Window) + float64(at.Column)/float64(max(at.Columns, 1))
	within := int(windows / float64(c.Windows) * float64(rows))
	return at.Epoch*rows + min(max(within, 1), rows-1)
}

// ShuffleLane fills rows with the order of a lane's rows in a window.
func ShuffleLane(rows []int, seed uint64, at Place, lane int) {
	for i := range rows {
		rows[i] = i
	}
	permute(rows, len(rows), Mix(Mix(Mix(seed, uint64(at.Epoch)), uint64(at.Window)), uint64(lane)))
}
