// Histogram counts how many bits are set in each of a million numbers. Ranks draw
// work from a shared counter, and add their counts to bins that are dealt among them.
package main

import (
	"fmt"
	"math/bits"

	"github.com/convoy/convoy/spmd"
)

const width, chunk = 20, 1 << 12

func main() { spmd.Run(count) }

func count(world *spmd.Team) error {
	next := spmd.NewObject(world, int64(0)).At(0)
	bins := spmd.NewWindow[int64](world, width/world.Size()+1)
	bin := func(i int) spmd.Ptr[int64] { return bins.At(i%world.Size(), i/world.Size()) }

	var counts [width + 1]int64
	for first := spmd.FetchAdd(next, chunk); first < 1<<width; first = spmd.FetchAdd(next, chunk) {
		for n := first; n < first+chunk; n++ {
			counts[bits.OnesCount64(uint64(n))]++
		}
	}
	var sent spmd.Promise
	for i := range counts {
		sent.Add(spmd.Accumulate(bin(i), counts[i:i+1], spmd.Sum))
	}
	sent.Wait()
	world.Barrier()

	for i := 0; i <= width && world.Rank() == 0; i++ {
		fmt.Printf("%2d bits: %d\n", i, spmd.Load(bin(i)))
	}
	return nil
}
