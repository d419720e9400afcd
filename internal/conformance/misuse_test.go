package conformance

import (
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/spmd"
)

// A misuse is a program of two ranks that must end with a message.
type misuse struct {
	main       func(*spmd.Team) error
	everywhere bool // it is caught in another way between hosts
	phrases    []string
}

func does(main func(*spmd.Team)) func(*spmd.Team) error {
	return func(t *spmd.Team) error {
		main(t)
		return nil
	}
}

func byRank(first, second func(*spmd.Team)) func(*spmd.Team) error {
	return does(func(t *spmd.Team) {
		if t.Rank() == 0 {
			first(t)
		} else {
			second(t)
		}
	})
}

func onAnotherGoroutine(calls func()) {
	var other sync.WaitGroup
	other.Go(calls)
	other.Wait()
}

// failsWithDeferredFrees has rank 1 fail while rank 0 waits.
func failsWithDeferredFrees(fail func() error, wait func(*spmd.Team)) func(*spmd.Team) error {
	return func(t *spmd.Team) error {
		part := t.Split(0, 0)
		defer part.Free()
		sum := collectives.NewSlotSum[float32](part, 100, collectives.SlotOptions{})
		defer sum.Free()
		w := spmd.NewWindow[int](t, 1)
		defer w.Free()
		if t.Rank() == 1 {
			return fail()
		}
		wait(t)
		return nil
	}
}

func sends[T any](n int) func(*spmd.Team) {
	return func(t *spmd.Team) { t.Send(1-t.Rank(), 0, make([]T, n)) }
}

func receives[T any](n int) func(*spmd.Team) {
	return func(t *spmd.Team) { t.Receive(1-t.Rank(), 0, make([]T, n)) }
}

func broadcasts[T any](root int) func(*spmd.Team) {
	return func(t *spmd.Team) { collectives.Broadcast(t, make([]T, 2), root) }
}

type (
	point struct{ X, Y float32 }
	span  struct{ First, Count int32 }
)

var misuses = map[string]misuse{
	"collective-on-goroutine": {
		main:       does(func(t *spmd.Team) { onAnotherGoroutine(func() { sums(4)(t) }) }),
		everywhere: true,
		phrases:    []string{"a goroutine other than the one that Run started"},
	},
	"deferred-free-error": {
		main:       failsWithDeferredFrees(func() error { return errors.New("no such file") }, barrier),
		everywhere: true,
		phrases:    []string{"rank 1: no such file"},
	},
	"deferred-free-panic": {
		main:    failsWithDeferredFrees(func() error { panic("boom") }, receives[int](1)),
		phrases: []string{"rank 1: panic: boom"},
	},
	"other-window": {
		main: does(func(t *spmd.Team) {
			windows := []*spmd.Window[int]{spmd.NewWindow[int](t, 5000), spmd.NewWindow[int](t, 5000)}
			collectives.AllreduceWindow(windows[t.Rank()], 5000, spmd.Sum)
		}),
		phrases: []string{"disagree", "on window 1", "on window 2"},
	},
	"other-struct": {
		main:       byRank(broadcasts[point](0), broadcasts[span](0)),
		everywhere: true,
		phrases:    []string{"disagree", "Broadcast of 16 bytes of conformance.", "another struct type"},
	},
	"two-roots": {
		main:       byRank(broadcasts[int](0), broadcasts[int](1)),
		everywhere: true,
		phrases:    []string{"disagree", "with root 0", "with root 1"},
	},
	"no-root": {
		main:       byRank(broadcasts[int](1), broadcasts[int](0)),
		everywhere: true,
		phrases:    []string{"disagree", "with root 0", "with root 1"},
	},
	"lone-broadcast": {
		main: does(func(t *spmd.Team) {
			if part := t.Split(0, 0); t.Rank() == 1 {
				collectives.BroadcastAsync(part, []int{1}, 1)
			}
		}),
		phrases: []string{"rank 1 called BroadcastAsync of 1 int with root 1, but rank 0 did not"},
	},
	"other-message-type": {
		main:       byRank(sends[float64](100_000), receives[int64](100_000)),
		everywhere: true,
		phrases:    []string{"rank 1: Receive expects int64, but rank 0 sent float64"},
	},
	"long-message": {
		main:    byRank(sends[int32](5), receives[int32](4)),
		phrases: []string{"rank 1: Receive has room for 4 int32, but rank 0 sent 5"},
	},
	"slice-after-free": {
		main: does(func(t *spmd.Team) {
			w := spmd.NewWindow[int](t, 1000)
			stale := w.Local()
			w.Free()
			spmd.NewWindow[int](t, 1000)
			stale[0] = 1
		}),
		everywhere: true,
		phrases:    []string{"a slice of a window is used after Free"},
	},
	"handler-panics": {
		main: does(func(t *spmd.Team) {
			if fail := t.RegisterProcedure(func(text string) { panic(text) }); t.Rank() == 0 {
				fail.Send(1, "boom")
			}
		}),
		everywhere: true,
		phrases:    []string{"rank 1: in a call from rank 0: panic: boom"},
	},
	"handler-waits": {
		main: does(func(t *spmd.Team) {
			inner := t.Register(func(x int) int { return x })
			t.Register(func(x int) int { return inner.Call(0, x) }).Call(1, 0)
		}),
		phrases: []string{"waits for a remote call; use Then"},
	},
	"handler-joins-collective": {
		main:    does(func(t *spmd.Team) { t.RegisterProcedure(func(int) { t.Barrier() }).Call(0, 0) }),
		phrases: []string{"calls Barrier, which is collective"},
	},
	"other-function": {
		main: byRank(
			func(t *spmd.Team) { t.RegisterProcedure(func(string) {}) },
			func(t *spmd.Team) { t.RegisterProcedure(func([]int) {}) }),
		phrases: []string{"disagree", "Register of func("},
	},
}

// updatesFromAnotherGoroutine would be right on one node.
func updatesFromAnotherGoroutine(t *spmd.Team) {
	if counter := spmd.NewObject(t, 0); t.Rank() == 0 {
		onAnotherGoroutine(func() { spmd.FetchAdd(counter.At(1), 1) })
	}
}

func TestMisuseOfAtomicsBetweenNodes(t *testing.T) {
	job := mpitest.Job{Ranks: 2, Env: []string{"CONVOY_RANKS_PER_NODE=1"}}
	job.Run(t, program("stranger")...).FailedOnce(t, os.Args[0], "rank 0: a goroutine other than")
}

func TestMisuseEndsTheJobWithOneMessage(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(misuses)) {
		jobs := map[string]mpitest.Job{"one host": {Ranks: 2}}
		if misuses[name].everywhere {
			jobs["two hosts"] = mpitest.Job{Ranks: 2, TwoHosts: true}
		}
		for place, job := range jobs {
			t.Run(place+"/"+name, func(t *testing.T) {
				t.Parallel()
				job.Run(t, program(name)...).FailedOnce(t, os.Args[0], misuses[name].phrases...)
			})
		}
	}
}

// localMisuse is what a rank finds by itself, before it involves any other.
func localMisuse(t *spmd.Team) {
	part, w := t.Split(0, 0), spmd.NewWindow[int](t, 4)
	p, data := w.At(next(t), 0), make([]int, 2*t.Size()+1)
	w.Free()
	part.Free()
	for _, c := range []struct {
		phrase string
		misuse func()
	}{
		{"buffers of Alltoall overlap", func() { collectives.Alltoall(t, data[1:], data[:len(data)-1]) }},
		{"buffers of Allreduce overlap", func() { collectives.Allreduce(t, data[1:3], data[:2], spmd.Sum) }},
		{"buffers of SendReceive overlap", func() { t.SendReceive(0, data, 0, data, 0) }},
		{"Alltoallv needs 0 elements in src", func() { collectives.Alltoallv(t, nil, data, make([]int, t.Size())) }},
		{"freed twice", w.Free},
		{"only once", part.Free},
		{"window is used after Free", func() { w.Local() }},
		{"window is used after Free", func() { w.At(0, 0) }},
		{"team is used after Free", part.Barrier},
		{"team is used after Free", func() { part.Send(0, 0, data) }},
	} {
		expectPanic(t, c.phrase, c.misuse)
	}
	t.Barrier()
	expectPanic(t, "Ptr is used after Free", func() { p.Put(data[:1]) })
}
