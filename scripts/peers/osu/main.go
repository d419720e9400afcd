// Osu times the runtime's calls in the manner of the OSU micro-benchmarks, and prints "name bytes microseconds".
// ../osu.c makes the same calls on MPI, and ../compare_mpi.py sets the two side by side.
//
//	osu [SHARE [NAME]]    runs SHARE percent of the usual rounds, of all calls or of one
//
// A round writes new inputs, meets at a barrier, times the call and checks all of its result.
// A line is the median, over some batches, of the slowest rank's mean round.
package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

const batches = 5

// A load is a number of float64s for each rank or pair of ranks, and how often to move them.
type load struct {
	n, rounds int
	burst     int // one-sided calls in a round, since one small call is quicker than the clock
}

var loads = []load{{1, 600, 32}, {128, 300, 32}, {8 << 10, 50, 1}, {512 << 10, 3, 1}}

// A bench is one rank's buffers for a load.
type bench struct {
	*spmd.Team
	load
	round    int
	src, dst []float64
	window   *spmd.Window[float64]
}

// A call is a line of the output.
type call struct {
	name     string
	run      func()
	check    func()
	prepare  func() // if src is not all that it reads
	repeats  int    // in a round, if several
	oneValue bool   // it has only the smallest load
}

func main() { spmd.Run(run) }

func run(world *spmd.Team) (err error) {
	share, only := 100, ""
	if len(os.Args) > 1 {
		share, err = strconv.Atoi(os.Args[1])
	}
	if len(os.Args) > 2 {
		only = os.Args[2]
	}
	if err != nil || world.Size() < 2 {
		return errors.New("usage: mpirun -np RANKS osu [SHARE [NAME]], with at least 2 ranks")
	}
	measureAll := func(b *bench, calls []call) {
		for _, c := range calls {
			chosen := only == "" || only == c.name
			if chosen && (b.n == 1 || !c.oneValue) {
				b.measure(c)
			}
		}
	}
	for _, l := range loads {
		l.rounds = max(l.rounds*share/100, 1)
		length := l.n * max(world.Size(), l.burst)
		b := &bench{Team: world, load: l, src: make([]float64, length), dst: make([]float64, length)}
		measureAll(b, slices.Concat(b.moves(), b.reductions(), b.messages()))
		b.window = spmd.NewWindow[float64](world, l.n*l.burst)
		measureAll(b, b.oneSided())
		b.window.Free()
	}
	return nil
}

func (b *bench) measure(c call) {
	means, origin := make([]float64, batches), time.Now()
	for batch := range means {
		var spent time.Duration
		for range b.rounds {
			b.round++
			if c.prepare != nil {
				c.prepare()
			} else {
				b.fill(b.src[:b.n*b.Size()], b.Rank())
			}
			b.Barrier()
			start := time.Since(origin)
			c.run()
			spent += time.Since(origin) - start
			b.Barrier()
			c.check()
		}
		means[batch] = float64(spent) / 1e3 / float64(b.rounds*max(c.repeats, 1))
	}
	collectives.Allreduce(b.Team, means, means, spmd.Max)
	slices.Sort(means)
	if b.Rank() == 0 {
		fmt.Printf("%s %d %.4f\n", c.name, 8*b.n, means[batches/2])
	}
}

// input returns element i of a rank's input in this round.
func (b *bench) input(rank, i int) float64 { return float64(b.round + 3*rank + i) }

func (b *bench) fill(data []float64, rank int) {
	for i := range data {
		data[i] = b.input(rank, i)
	}
}

func (b *bench) expect(got, want float64) {
	if got != want {
		b.Fail(fmt.Errorf("round %d of %d elements: got %v, want %v", b.round, b.n, got, want))
	}
}

// expectSum checks that data is the sum of some ranks' inputs, from an element on.
func (b *bench) expectSum(data []float64, firstRank, ranks, from int) {
	for i, got := range data {
		b.expect(got, float64(ranks)*b.input(firstRank, from+i)+float64(3*ranks*(ranks-1)/2))
	}
}

// on returns a check that only one rank makes.
func (b *bench) on(rank int, check func()) func() {
	if b.Rank() != rank {
		return func() {}
	}
	return check
}
