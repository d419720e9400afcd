package spmd

import (
	"sync"
	"sync/atomic"

	"github.com/convoy/convoy/spmd/internal/goroutine"
)

// The registry finds a window by its serial number, which is how a [Ptr] names it.
// All ranks of a team give a window the same number, and no process uses a number twice.
var registry struct {
	lock    sync.Mutex
	last    uint32
	windows atomic.Pointer[[]atomic.Pointer[window]]
}

// drawSerial returns a number above all that this process has used. A team takes the highest that its ranks draw.
func drawSerial() uint32 {
	registry.lock.Lock()
	defer registry.lock.Unlock()
	registry.last++
	return registry.last
}

// register enters a window, or removes it if w is nil.
func register(serial uint32, w *window) {
	registry.lock.Lock()
	defer registry.lock.Unlock()
	registry.last = max(registry.last, serial)
	if old := registry.windows.Load(); old == nil || int(serial) >= len(*old) {
		grown := make([]atomic.Pointer[window], 2*int(serial))
		for i := range grown {
			grown[i].Store(windowOf(uint32(i)))
		}
		registry.windows.Store(&grown)
	}
	(*registry.windows.Load())[serial].Store(w)
}

func windowOf(serial uint32) *window {
	if windows := registry.windows.Load(); windows != nil && int(serial) < len(*windows) {
		return (*windows)[serial].Load()
	}
	return nil
}

// isIn reports whether w, which has the home's serial number, is open and is the home's window.
// Another team's window can have that number only if the teams have no rank in common.
func (h home) isIn(w *window) bool { return w != nil && !w.freed && w.team.rankOf[h.owner] >= 0 }

// goroutineJobs holds the job of each rank of [RunGoroutines], by its goroutine. Such ranks share one registry.
var goroutineJobs sync.Map

// caller returns the calling rank's job, or nil if this goroutine is not a rank's own.
func (w *window) caller() *job {
	j, id := w.team.job, goroutine.ID()
	if j.handoff == nil && j.goroutine == id {
		return j
	}
	if found, ok := goroutineJobs.Load(id); ok {
		return found.(*job)
	}
	return nil
}
