// Samplesort sorts numbers that are spread over the ranks, so that each rank ends with one range of them.
package main

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

const total, samplesPerRank = 1 << 20, 64

func main() { spmd.Run(run) }

func sort(world *spmd.Team, keys []int) []int {
	slices.Sort(keys)
	var own []int
	for i := range min(samplesPerRank, len(keys)) {
		own = append(own, keys[i*len(keys)/samplesPerRank])
	}
	samples, _ := collectives.Allgatherv(world, nil, own)
	slices.Sort(samples)

	counts, rest := make([]int, world.Size()), keys
	for rank := range world.Size() - 1 {
		counts[rank], _ = slices.BinarySearch(rest, samples[(rank+1)*len(samples)/world.Size()])
		rest = rest[counts[rank]:]
	}
	counts[world.Size()-1] = len(rest)
	sorted, _ := collectives.Alltoallv(world, nil, keys, counts)
	slices.Sort(sorted)
	return sorted
}

// run sorts a permutation of the numbers below total, so that each must end at the place that it names.
func run(world *spmd.Team) error {
	var keys []int
	for i := world.Rank(); i < total; i += world.Size() {
		keys = append(keys, i*648_391%total)
	}
	keys = sort(world, keys)
	first, placed := collectives.ExclusiveScanValue(world, len(keys), spmd.Sum), 0
	for i, key := range keys {
		if key == first+i {
			placed++
		}
	}
	placed = collectives.AllreduceValue(world, placed, spmd.Sum)
	if world.Rank() == 0 {
		fmt.Printf("%d of %d keys are in place\n", placed, total)
	}
	return nil
}
