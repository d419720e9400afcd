package collectives_test

import (
	"fmt"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

// A program calls spmd.Run, under mpirun, where these examples call RunGoroutines.
func ExampleAllreduce() {
	spmd.RunGoroutines(4, func(world *spmd.Team) error {
		values := []float32{1, float32(world.Rank())}
		if collectives.Allreduce(world, values, values, spmd.Sum); world.Rank() == 0 {
			fmt.Println(values)
		}
		return nil
	})
	// Output: [4 6]
}

func ExampleAlltoall() {
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		row, column := []int{10 * world.Rank(), 10*world.Rank() + 1, 10*world.Rank() + 2}, make([]int, 3)
		if collectives.Alltoall(world, column, row); world.Rank() == 1 {
			fmt.Println(column)
		}
		return nil
	})
	// Output: [1 11 21]
}

// A mean contributes one value, and leaves the mean of all ranks' as the result.
type mean struct {
	slots *collectives.Slots[float64]
	value float64
}

func (m mean) Produce(dst []float64, _, _ int) { dst[0] = m.value }

func (m mean) Consume(piece, lo, _ int, parts [][]float64, samples int) {
	sum := 0.0
	for _, part := range parts {
		if part == nil { // the owner's own
			part = []float64{m.value}
		}
		sum += part[0]
	}
	m.slots.Result()[lo] = sum / float64(samples)
	m.slots.Publish(piece)
}

func ExampleSlots() {
	spmd.RunGoroutines(4, func(world *spmd.Team) error {
		slots := collectives.NewSlots[float64](world, []int{0, 8}, collectives.SlotOptions{})
		slots.Round(1, mean{slots, float64(world.Rank())})
		if slots.Await(1); world.Rank() == 3 {
			fmt.Println(slots.Result()[0])
		}
		return nil
	})
	// Output: 1.5
}

func ExampleSparseSlots() {
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		pieces := []collectives.Piece{{Hi: 1000, Width: 2}}
		slots := collectives.NewSparseSlots[float32](world, pieces, collectives.SparseOptions{})
		var sent []int
		if rank := int32(world.Rank()); rank > 0 {
			slots.Send(0, collectives.Rows[float32]{Index: []int32{7, 100 * rank}, Values: []float32{1, 2, 3, 4}})
			sent = []int{0}
		}
		slots.Announce(sent, 1)
		if sums, _ := slots.Sum(); world.Rank() == 0 {
			fmt.Println(sums[0].Index, sums[0].Values)
		}
		return nil
	})
	// Output: [7 100 200] [2 4 3 4 3 4]
}

func ExampleAllgatherv() {
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		all, lengths := collectives.Allgatherv(world, nil, []byte("abc")[world.Rank():])
		if world.Rank() == 0 {
			fmt.Println(string(all), lengths)
		}
		return nil
	})
	// Output: abcbcc [3 2 1]
}

func ExampleMinLoc() {
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		own := collectives.Located[float64]{Value: []float64{2.5, 0.5, 1.5}[world.Rank()], At: world.Rank()}
		lowest := collectives.AllreduceValueFunc(world, own, collectives.MinLoc)
		if world.Rank() == 0 {
			fmt.Println(lowest.Value, lowest.At)
		}
		return nil
	})
	// Output: 0.5 1
}

func ExampleSlotSum() {
	spmd.RunGoroutines(4, func(world *spmd.Team) error {
		slots := collectives.NewSlotSum[float32](world, 2, collectives.SlotOptions{})
		values := []float32{1, float32(world.Rank())}
		slots.Sum(values, values)
		if world.Rank() == 0 {
			fmt.Println(values)
		}
		return nil
	})
	// Output: [4 6]
}
