package spmd

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/convoy/convoy/spmd/internal/goroutine"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// abortTicks is how long ranks can outlive an abort: mpirun may pause a second before each of two signals.
const abortTicks = int64(2 * time.Second / tick)

// Fail ends the job as returning err from the program does. It does not return.
func (t *Team) Fail(err error) { t.job.fail(err) }

// fail leaves the report to rank 0 if it answers in time, so that a fault that all ranks meet is told once.
func (j *job) fail(err error) {
	text, status := err.Error(), 1
	if j.size > 1 {
		text = fmt.Sprintf("rank %d: %s", j.rank, text)
	}
	if j.handoff != nil {
		panic(text)
	}
	var coded interface{ ExitCode() int }
	if errors.As(err, &coded) {
		status = coded.ExitCode()
	}
	if goroutine.ID() != j.goroutine {
		j.failWithoutMPI(text, status)
	}
	if j.rank > 0 {
		until := j.clock.Load() + graceTicks + abortTicks + j.stagger()
		j.channel.network.sendLast(text, status)
		for j.clock.Load() < until {
			time.Sleep(time.Millisecond)
		}
	}
	j.end(text, status)
}

// failWithoutMPI ends the job from a goroutine that may not call MPI. Rank 0's node reports first.
func (j *job) failWithoutMPI(text string, status int) {
	j.doomed.Store(true)
	if j.nodeOf[j.rank] > 0 {
		time.Sleep(time.Duration(graceTicks+2*abortTicks+j.stagger()) * tick)
	}
	j.announce(text)
	os.Exit(status)
}

// checkCaller comes before any use of the rank's own state.
func (j *job) checkCaller() {
	if goroutine.ID() != j.goroutine {
		j.failOnStranger()
	}
}

func (j *job) failOnStranger() {
	j.fail(fmt.Errorf("a goroutine other than the one that Run started calls the runtime\n\n%s", debug.Stack()))
}

// stagger delays the reports of higher ranks, so that the first one's abort forestalls them.
func (j *job) stagger() int64 { return int64(bits.Len(uint(j.rank/2))) * abortTicks }

// end reports a failure and ends all ranks.
func (j *job) end(text string, status int) {
	j.announce(text)
	if j.size > 1 {
		time.AfterFunc(2*grace, func() { os.Exit(status) })
		mpi.Abort(status)
	}
	os.Exit(status)
}

// quit is end for the watchdog, which may not call MPI. The launcher ends the other ranks.
func (j *job) quit(text string) {
	j.announce(text)
	os.Exit(1)
}

// announce prints the failure, unless a rank of this node has printed one.
func (j *job) announce(text string) {
	if !j.reported.CompareAndSwap(false, true) || !j.pulses.Load().firstToFail() {
		time.Sleep(2 * grace)
		return
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", program(), text)
	if j.size > 1 {
		time.Sleep(tick) // a launcher may drop output that it has not read when the job ends
	}
}

func program() string { return filepath.Base(os.Args[0]) }

func (j *job) failOnPanic() {
	if value := recover(); value != nil {
		j.fail(panicked(value, debug.Stack()))
	}
}

func panicked(value any, stack []byte) error {
	if err, ok := value.(mpi.Error); ok {
		return err
	}
	if fault, ok := value.(interface{ Addr() uintptr }); ok && quarantined(fault.Addr()) {
		value = "spmd: a slice of a window is used after Free"
	}
	return fmt.Errorf("panic: %v\n\n%s", value, stack)
}
