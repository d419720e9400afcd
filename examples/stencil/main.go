// Stencil spreads heat along a rod that is divided among the ranks.
// Each step, a rank puts its end cells straight into its neighbours' halos.
package main

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

const cells, steps = 240, 500

func main() { spmd.Run(diffuse) }

func diffuse(world *spmd.Team) error {
	rank, ranks := world.Rank(), world.Size()
	first, n := cells*rank/ranks, cells*(rank+1)/ranks-cells*rank/ranks
	if n == 0 {
		return fmt.Errorf("%d cells are too few for %d ranks", cells, ranks)
	}
	rod, next := make([]float64, n+2), make([]float64, n+2)
	for i := range n {
		rod[1+i] = math.Sin(math.Pi * float64(1+first+i) / (cells + 1))
	}
	// A halo cell and its signal for each side, twice over, since a neighbour may be one step ahead.
	halos, signals := spmd.NewWindow[float64](world, 4), spmd.NewWindow[int64](world, 4)
	sides := []struct{ neighbour, edge, halo int }{{rank - 1, 1, 0}, {rank + 1, n, n + 1}}
	for step := range steps {
		turn := step % 2 * 2
		for side, s := range sides {
			if s.neighbour >= 0 && s.neighbour < ranks {
				there := turn + 1 - side
				signal := signals.At(s.neighbour, there)
				halos.At(s.neighbour, there).PutSignal(rod[s.edge:][:1], signal, int64(step/2+1))
			}
		}
		for side, s := range sides {
			if s.neighbour >= 0 && s.neighbour < ranks {
				spmd.AwaitSignal(signals.At(rank, turn+side), int64(step/2+1))
				rod[s.halo] = halos.Local()[turn+side]
			}
		}
		for i := 1; i <= n; i++ {
			next[i] = (rod[i-1] + 2*rod[i] + rod[i+1]) / 4
		}
		rod, next = next, rod
	}
	heat := []float64{0}
	for _, x := range rod[1 : n+1] {
		heat[0] += x
	}
	collectives.Allreduce(world, heat, heat, spmd.Sum)
	if rank == 0 {
		fmt.Printf("heat after %d steps: %.6f\n", steps, heat[0])
	}
	return nil
}
