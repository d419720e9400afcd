package spmd

import (
	"runtime"
	"slices"
	"sync"
)

// RunGoroutines runs main on n ranks that are goroutines of this process, without MPI.
// It lets the race detector check a program's use of windows, messages, remote calls and collectives.
// Only [Team.Communicator], [PlainAllreduce] and AllreduceAsync need MPI. They panic, as does a failure.
func RunGoroutines(n int, main func(world *Team) error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), n+1)))
	handoff := make([]chan []byte, n)
	for rank := range handoff {
		handoff[rank] = make(chan []byte)
	}
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			j := newJob(Config{})
			goroutineJobs.Store(j.goroutine, j)
			defer goroutineJobs.Delete(j.goroutine)
			j.rank, j.size = rank, n
			j.nodeOf, j.handoff = make([]int, n), handoff
			j.host = host{max(runtime.NumCPU()/n, 1), n > runtime.NumCPU()}
			j.channel.openRings(nil, count(n))
			world := j.newTeam(nil, count(n), 0)
			if err := main(world); err != nil {
				j.fail(err)
			}
			j.quiesce(world)
			j.release(slices.Clone(j.resources)...)
		})
	}
	ranks.Wait()
}
