// Gups makes random atomic updates of a table that is spread over the ranks, as HPC Challenge's RandomAccess does.
// The updates are exclusive ors, so making them all again must leave the table empty.
package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

var size = flag.Uint("size", 16, "log2 of the words on each rank")

func main() { spmd.Run(run) }

func run(world *spmd.Team) error {
	flag.Parse()
	words, updates := 1<<*size, 4<<*size
	table := spmd.NewWindow[uint64](world, words)
	pass := func() (changed int, seconds float64) {
		random, start := rand.NewPCG(1, uint64(world.Rank())), time.Now()
		for range updates {
			x := random.Uint64()
			spmd.Apply(table.At(int(x>>32)%world.Size(), int(uint32(x))%words), spmd.Xor, x)
		}
		table.Flush()
		world.Barrier()
		seconds = time.Since(start).Seconds()
		set := slices.DeleteFunc(slices.Clone(table.Local()), func(word uint64) bool { return word == 0 })
		return collectives.AllreduceValue(world, len(set), spmd.Sum), seconds
	}
	changed, seconds := pass()
	wrong, _ := pass()
	if world.Rank() == 0 {
		fmt.Printf("%.3g GUP/s; %d%% of the words changed, and %d are wrong\n",
			float64(updates*world.Size())/seconds/1e9, 100*changed/(words*world.Size()), wrong)
	}
	return nil
}
