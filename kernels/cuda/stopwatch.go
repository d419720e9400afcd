package cuda

import "time"

// A stopwatch times a sample of the steps with events.
type stopwatch struct {
	started, stopped  handle
	running           bool
	launches, timings int
	spent             time.Duration
}

func (d *Device[T]) startTiming() bool {
	const every = 4*trays + 1 // so that the last timing has long ended
	if d.launches++; d.launches%every != 1 {
		return false
	}
	d.readTiming()
	record(d.started, d.compute)
	d.running = true
	return true
}

func (d *Device[T]) readTiming() {
	if !d.running {
		return
	}
	var milliseconds float32
	d.await(d.stopped)
	check("timing a step", driver.Elapsed(&milliseconds, d.started, d.stopped))
	elapsed := time.Duration(float64(milliseconds) * 1e6)
	if d.timings++; d.timings == 2 { // the first step also loads code, so it stands for the others only if it must
		d.spent = elapsed
	}
	d.running, d.spent = false, d.spent+elapsed
}

// Busy estimates the time that the GPU has spent on steps.
func (d *Device[T]) Busy() time.Duration {
	d.readTiming()
	return d.spent / time.Duration(max(d.timings, 1)) * time.Duration(d.launches)
}
