package spmd_test

import (
	"fmt"
	"strings"

	"github.com/convoy/convoy/spmd"
)

// Start a program like this with mpirun -np N. Without a launcher it is one rank.
// The other examples use RunGoroutines only so that they can show several ranks.
func ExampleRun() {
	spmd.Run(func(world *spmd.Team) error {
		spmd.Send(world, (world.Rank()+1)%world.Size(), 0, []int{world.Rank()})
		got := []int{-1}
		spmd.Receive(world, spmd.AnyRank, 0, got)
		fmt.Printf("rank %d of %d heard from %d\n", world.Rank(), world.Size(), got[0])
		return nil
	})
	// Output: rank 0 of 1 heard from 0
}

// Each rank claims a slot on rank 0, and puts a value there.
func ExampleFetchAdd() {
	spmd.RunGoroutines(4, func(world *spmd.Team) error {
		tickets, slots := spmd.NewObject(world, 0), spmd.NewWindow[float64](world, world.Size())
		slots.At(0, spmd.FetchAdd(tickets.At(0), 1)).Put([]float64{2.5})
		if world.Barrier(); world.Rank() == 0 {
			fmt.Println(slots.Local())
		}
		return nil
	})
	// Output: [2.5 2.5 2.5 2.5]
}

func ExampleNewObject() {
	type extent struct{ first, count int }
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		if extents := spmd.NewObject(world, extent{10 * world.Rank(), 10}); world.Rank() == 0 {
			fmt.Println(extents.Fetch(2))
		}
		return nil
	})
	// Output: {20 10}
}

func ExamplePromise() {
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		squares := spmd.NewWindow[int](world, 1)
		squares.Local()[0] = world.Rank() * world.Rank()
		world.Barrier()

		all := make([]int, world.Size())
		var gets spmd.Promise
		for rank := range all {
			gets.Add(squares.At(rank, 0).GetAsync(all[rank : rank+1]))
		}
		if gets.Wait(); world.Rank() == 0 {
			fmt.Println(all)
		}
		return nil
	})
	// Output: [0 1 4]
}

func ExamplePtr_PutSignal() {
	spmd.RunGoroutines(2, func(world *spmd.Team) error {
		inbox, arrived := spmd.NewWindow[byte](world, 5), spmd.NewObject(world, int64(0))
		if world.Rank() == 0 {
			inbox.At(1, 0).PutSignal([]byte("hello"), arrived.At(1), 1)
		} else {
			spmd.AwaitSignal(arrived.At(1), 1)
			fmt.Printf("%s\n", inbox.Local())
		}
		return nil
	})
	// Output: hello
}

func ExampleTeam_Register() {
	spmd.RunGoroutines(3, func(world *spmd.Team) error {
		greet := world.Register(func(name string) string { return fmt.Sprint(name, " met rank ", world.Rank()) })
		if world.Rank() == 0 {
			fmt.Println(greet.Call(1, "Rank 0"))
			fmt.Println(greet.CallAsync(2, "Rank 0").Then(strings.ToUpper).Wait())
		}
		return nil
	})
	// Output:
	// Rank 0 met rank 1
	// RANK 0 MET RANK 2
}

// Rank 1 allocates an array by itself, and sends rank 0 a pointer to it.
func ExampleHeap() {
	spmd.RunGoroutines(2, func(world *spmd.Team) error {
		heap, pointers := spmd.NewHeap(world, 1024), make([]spmd.Ptr[int], 1)
		if world.Rank() == 1 {
			pointers[0] = heap.New[int](3)
			pointers[0].Put([]int{4, 5, 6})
			world.Send(0, 0, pointers)
		} else {
			world.Receive(1, 0, pointers)
			fmt.Println(pointers[0].Add(2).Value())
		}
		return nil
	})
	// Output: 6
}

func ExampleTeam_Grid() {
	spmd.RunGoroutines(6, func(world *spmd.Team) error {
		grid := world.Grid(spmd.Axis{}, spmd.Axis{Periodic: true})
		if world.Rank() == 5 {
			fmt.Println(grid.Coordinates(5), grid.Neighbour(0, 1) == spmd.NoRank, grid.Neighbour(1, 1))
		}
		return nil
	})
	// Output: [2 1] true 4
}
