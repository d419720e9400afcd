// Package bench holds the measurements of convoy bench.
package bench

import (
	"slices"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// A Timing compares one of convoy's collectives with the linked MPI's.
type Timing struct {
	Op     string  `json:"op"`
	Bytes  int     `json:"bytes"` // of a rank's largest buffer
	Convoy float64 `json:"convoy_us"`
	MPI    float64 `json:"mpi_us"`
}

// Sizes are the usual ones, in bytes.
var Sizes = []int{8, 64, 676, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 919 << 10, 4 << 20, 16 << 20, 64 << 20}

// An operation runs convoy's collective. Its dst or src may be just one rank's block of the whole.
type operation struct {
	name               string
	kind               call.Kind
	blockDst, blockSrc bool
	run                func(t *spmd.Team, dst, src []float32)
}

const inWindow = "allreduce_window"

var operations = []operation{
	{
		name: "allreduce", kind: call.Allreduce,
		run: func(t *spmd.Team, dst, src []float32) { collectives.Allreduce(t, dst, src, spmd.Sum) },
	},
	{name: inWindow, kind: call.Allreduce},
	{
		name: "barrier", kind: call.Barrier,
		run: func(t *spmd.Team, _, _ []float32) { t.Barrier() },
	},
	{
		name: "broadcast", kind: call.Broadcast,
		run: func(t *spmd.Team, _, src []float32) { collectives.Broadcast(t, src, 0) },
	},
	{
		name: "reduce", kind: call.Reduce,
		run: func(t *spmd.Team, dst, src []float32) { collectives.Reduce(t, dst, src, spmd.Sum, 0) },
	},
	{
		name: "reduce_scatter", kind: call.ReduceScatter, blockDst: true,
		run: func(t *spmd.Team, dst, src []float32) { collectives.ReduceScatter(t, dst, src, spmd.Sum) },
	},
	{
		name: "gather", kind: call.Gather, blockSrc: true,
		run: func(t *spmd.Team, dst, src []float32) { collectives.Gather(t, dst, src, 0) },
	},
	{name: "allgather", kind: call.Allgather, blockSrc: true, run: collectives.Allgather[float32]},
	{
		name: "scatter", kind: call.Scatter, blockDst: true,
		run: func(t *spmd.Team, dst, src []float32) { collectives.Scatter(t, dst, src, 0) },
	},
	{name: "alltoall", kind: call.Alltoall, run: collectives.Alltoall[float32]},
}

// Operations returns the names that [Collectives] takes.
func Operations() (names []string) {
	for _, op := range operations {
		names = append(names, op.name)
	}
	return names
}

// Collectives times the named operations on float32s, and reports each timing on every rank.
func Collectives(t *spmd.Team, names []string, sizes []int, each time.Duration, report func(Timing)) {
	longest := slices.Max(sizes)/4 + t.Size()
	window := spmd.NewWindow[float32](t, longest)
	defer window.Free()
	dst := make([]float32, longest)
	src := make([]float32, longest)
	for _, op := range operations {
		for i, bytes := range sizes {
			repeatsBarrier := op.kind == call.Barrier && i > 0 // which has no size
			if !slices.Contains(names, op.name) || repeatsBarrier {
				continue
			}
			whole := max(bytes/4, 1)
			count := whole
			if op.blockDst || op.blockSrc || op.kind == call.Alltoall {
				count = max(whole/t.Size(), 1)
				whole = count * t.Size()
			} else if op.kind == call.Barrier {
				whole, count = 0, 0
			}
			to, from := dst[:whole], src[:whole]
			own := func() { op.run(t, to, from) }
			switch {
			case op.blockDst:
				to = to[:count]
			case op.blockSrc:
				from = from[:count]
			case op.kind == call.Broadcast:
				to = from
			case op.name == inWindow:
				to, from = window.Local()[:whole], window.Local()[:whole]
				own = func() { collectives.AllreduceWindow(window, whole, spmd.Sum) }
			}
			c := call.Of[float32](op.kind, count, 0)
			byMPI := func() { t.Link().CallMPI(c, simd.As[byte](to), simd.As[byte](from)) }
			times := race(t, from, each, own, byMPI)
			report(Timing{Op: op.name, Bytes: 4 * whole, Convoy: times[0], MPI: times[1]})
		}
	}
}

// race alternates batches of the contestants, and returns each one's median in microseconds, on the slowest rank.
// Before every call, and outside its time, the input is written anew and the ranks meet.
func race(t *spmd.Team, input []float32, total time.Duration, contestants ...func()) []float64 {
	const batches = 9
	batch := func(run func(), calls int) (mean float64, wall time.Duration) {
		start := time.Now()
		var spent time.Duration
		for i := range calls {
			rewrite(input, float32(i%7))
			t.Barrier()
			earlier := time.Since(start)
			before := time.Since(start)
			run()
			spent += time.Since(start) - before - (before - earlier) // less the time that reading the clock takes
		}
		slowest := []time.Duration{spent, time.Since(start)}
		collectives.Allreduce(t, slowest, slowest, spmd.Max)
		return float64(slowest[0]) / 1e3 / float64(calls), slowest[1]
	}
	var round time.Duration
	for _, run := range contestants {
		batch(run, 1)
		_, wall := batch(run, 2)
		round += wall / 2
	}
	means := make([][]float64, len(contestants))
	for range batches {
		for i, run := range contestants {
			mean, _ := batch(run, int(max(total/batches/round, 1)))
			means[i] = append(means[i], mean)
		}
	}
	medians := make([]float64, len(means))
	for i := range means {
		slices.Sort(means[i])
		medians[i] = means[i][batches/2]
	}
	return medians
}

func rewrite(input []float32, value float32) {
	const run = 1024
	for i := range input[:min(len(input), run)] {
		input[i] = value
	}
	for done := run; done < len(input); done += run {
		copy(input[done:], input[:run])
	}
}
