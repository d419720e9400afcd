package ensemble

import (
	"context"
	"sync"
	"time"

	"github.com/convoy/convoy/spmd"
)

// trainInLanes trains members on goroutines, each of which is a job of one rank. The rank's own tends the pool.
func (p *pool[R]) trainInLanes(members []int) {
	waiting := make(chan int, len(members))
	for _, number := range members {
		waiting <- number
	}
	close(waiting)
	running := make(chan struct{}, p.Lanes.Running)
	var lanes sync.WaitGroup
	for range p.Lanes.Open {
		lanes.Go(func() {
			spmd.RunGoroutines(1, func(alone *spmd.Team) error {
				p.runLane(alone, waiting, &turn{ctx: p.ctx, running: running})
				return nil
			})
		})
	}
	done := make(chan struct{})
	go func() {
		lanes.Wait()
		close(done)
	}()
	ticker := time.NewTicker(turnLength / 4)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			p.tend()
		}
	}
}

func (p *pool[R]) runLane(alone *spmd.Team, waiting <-chan int, t *turn) {
	for number := range waiting {
		t.take()
		p.fail(p.Train(p.ctx, &Member[R]{Number: number, Team: alone, pool: p, turn: t}))
		t.release()
		if p.ctx.Err() != nil {
			return
		}
	}
}

// turnLength is the least that a lane computes before it lets another, which must fill the cache anew.
const turnLength = 20 * time.Millisecond

// A turn is a lane's right to compute. Lanes get it in the order in which they ask.
// Once ctx has ended none waits for it, so that all come to their checkpoints.
type turn struct {
	ctx     context.Context
	running chan struct{} // holds a value for each lane that has its turn
	held    bool
	since   time.Time
}

func (t *turn) take() {
	select {
	case t.running <- struct{}{}:
		t.held = true
	case <-t.ctx.Done():
	}
	t.since = time.Now()
}

func (t *turn) release() {
	if t.held {
		<-t.running
		t.held = false
	}
}

// pass goes to the back of the queue, unless the turn has only just begun.
func (t *turn) pass() {
	if time.Since(t.since) >= turnLength {
		t.release()
		t.take()
	}
}
