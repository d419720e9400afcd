package cuda

import "time"

// A stopwatch times a sample of the launches with events.
type stopwatch struct {
	started, stopped  handle
	launches, timings int
	running           int // steps that the events are timing
	timed, taken      int // steps
	spent             time.Duration
}

// startTiming counts a launch of some steps, and reports whether it is timed.
func (d *Device[T]) startTiming(steps int) bool {
	const every = 4*stagingBuffers + 1 // so that the last timing has long ended
	d.launches++
	d.taken += steps
	if d.launches%every != 1 {
		return false
	}
	d.readTiming()
	record(d.started, d.compute)
	d.running = steps
	return true
}

func (d *Device[T]) readTiming() {
	if d.running == 0 {
		return
	}
	var milliseconds float32
	d.await(d.stopped)
	check("timing a step", driver.Elapsed(&milliseconds, d.started, d.stopped))
	d.timings++
	if d.timings == 2 { // the first launch also loads code, so it stands for the others only if it must
		d.spent, d.timed = 0, 0
	}
	d.spent += time.Duration(float64(milliseconds) * 1e6)
	d.timed += d.running
	d.running = 0
}

// Busy estimates the time that the GPU has spent on steps.
func (d *Device[T]) Busy() time.Duration {
	d.readTiming()
	return d.spent / time.Duration(max(d.timed, 1)) * time.Duration(d.taken)
}
