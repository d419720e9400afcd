package cuda

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// residents are the data that a device has copied to the GPU. Each is copied once, and an address of 0 had no room.
type residents struct {
	tables map[*byte]address
	lists  map[*kernels.Sparse]*residentLists
}

// residentLists are the bags of all rows, end to end.
type residentLists struct {
	index, values address
	starts        []int64 // by row; they stay on the host
}

// tryKeep returns memory for data, unless that would take over half of what is free.
func (c *context) tryKeep(bytes int) address {
	if bytes > c.freeBytes()/2 {
		return 0
	}
	return c.tryAllocate(max(bytes, 1))
}

func (d *Device[T]) keepTable(t *simd.Table) address {
	return d.keepOnce(t.RowBytes(0, t.Rows))
}

func (d *Device[T]) keepOnce(content []byte) address {
	memory, known := d.residents.tables[&content[0]]
	if known {
		return memory
	}
	memory = d.tryKeep(len(content))
	if memory != 0 {
		d.sendNow(memory, content)
	}
	d.residents.tables[&content[0]] = memory
	return memory
}

// piece is about how many numbers the host prepares at a time.
const piece = 1 << 20

// keepLists returns nil if there is no room.
func (d *Device[T]) keepLists(samples *kernels.Samples) *residentLists {
	s := samples.Sparse
	if lists, known := d.residents.lists[s]; known {
		return lists
	}
	d.residents.lists[s] = nil
	starts := make([]int64, samples.X.Rows+1)
	for row := range samples.X.Rows {
		starts[row+1] = starts[row] + int64(d.net.EmbeddingBag.Bags*s.Length(row))
	}
	total := int(starts[samples.X.Rows])
	valuesAt := simd.Padded[byte](4 * total)
	memory := d.tryKeep(valuesAt + int(truth(s.Valued))*total*d.size)
	if memory == 0 {
		return nil
	}
	lists := &residentLists{index: memory, values: memory + address(valuesAt), starts: starts}
	var index []int32
	var exact []float64
	var values []T
	for row := 0; row < samples.X.Rows; {
		first := starts[row]
		rows, _ := slices.BinarySearch(starts[row:samples.X.Rows], first+piece)
		n := int(starts[row+rows] - first)
		index = slices.Grow(index[:0], n)[:n]
		exact = slices.Grow(exact[:0], n)[:n]
		for end := row + rows; row < end; row++ {
			lo, hi := starts[row]-first, starts[row+1]-first
			s.Expand(row, index[lo:hi], exact[lo:hi])
		}
		d.sendNow(lists.index+address(4*first), simd.As[byte](index))
		if s.Valued {
			values = slices.Grow(values[:0], n)[:n]
			simd.Convert(values, exact)
			d.sendNow(d.at(lists.values, first), simd.As[byte](values))
		}
	}
	d.residents.lists[s] = lists
	return lists
}

// keepSet copies the numbers of a set's rows, and returns 0 if there is no room.
func (d *Device[T]) keepSet(pass kernels.Pass) address {
	set, total := pass.Set(), int(pass.Shuffle().Rows)
	memory := d.tryKeep(4 * total)
	rows, numbers := make([]int, min(total, piece)), make([]int32, min(total, piece))
	for first := 0; first < total && memory != 0; first += piece {
		n := min(piece, total-first)
		set.Rows(rows[:n], first)
		simd.Convert(numbers, rows[:n])
		d.sendNow(memory+address(4*first), simd.As[byte](numbers[:n]))
	}
	return memory
}

// describeTable returns how the kernels read a table, into rows of the padded width.
func (d *Device[T]) describeTable(t *simd.Table, scaling *simd.Scaling, padded int32) table {
	described := table{Stride: int64(t.Stride), Element: int32(t.Element), Padded: padded}
	sources := make([]int32, padded)
	for j := range t.Columns {
		sources[j] = int32(j)
	}
	if t.Columns == 0 {
		scaling = new(simd.Scaling)
	}
	described.Columns = int32(max(t.Columns, len(scaling.Source)))
	copy(sources, scaling.Source)
	described.Source = d.keepPadded[int32](sources, padded)
	described.Centre = d.keepPadded[float64](scaling.Centre[:described.Columns], padded)
	described.Scale = d.keepPadded[float64](scaling.Scale[:described.Columns], padded)
	low, high := scaling.Low, scaling.High
	if scaling.Source == nil {
		low = slices.Repeat([]float64{math.Inf(-1)}, t.Columns)
		high = slices.Repeat([]float64{math.Inf(1)}, t.Columns)
	}
	described.Low = d.keepPadded[T](low, padded)
	described.High = d.keepPadded[T](high, padded)
	return described
}

// keepPadded copies values to the GPU, as n of type To.
func (c *context) keepPadded[To, From int32 | float32 | float64](values []From, n int32) address {
	padded := make([]To, n)
	simd.Convert(padded, values)
	memory := c.allocate("the scaling", len(padded)*sizeOf[To]())
	c.sendNow(memory, simd.As[byte](padded))
	return memory
}
