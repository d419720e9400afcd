package spmd

import (
	"runtime"
	"sync"
)

// RunGoroutines runs main on n ranks that are goroutines of this process, without MPI.
// It lets the race detector check a program's use of windows, atomics and blocking
// collectives. Whatever needs MPI's messages panics, as does a failure.
func RunGoroutines(n int, main func(world *Team) error) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), n+1)))
	handoff := make([]chan []byte, n)
	for rank := range handoff {
		handoff[rank] = make(chan []byte)
	}
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() {
			j := newJob(Config{})
			j.rank, j.size, j.nodeOf, j.handoff = rank, n, make([]int, n), handoff
			j.host = host{max(runtime.NumCPU()/n, 1), n > runtime.NumCPU()}
			if err := main(j.newTeam(nil, count(n))); err != nil {
				j.fail(err)
			}
		})
	}
	ranks.Wait()
}
