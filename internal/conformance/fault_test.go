package conformance

import (
	"errors"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/spmd"
)

// A fault is a program of three ranks that must end with a message.
type fault struct {
	main    func(*spmd.Team) error
	phrases []string
}

// onRank2 has rank 2 do one thing while the others do another.
func onRank2(odd, usual func(*spmd.Team)) func(*spmd.Team) error {
	return func(t *spmd.Team) error {
		if t.Barrier(); t.Rank() == 2 {
			odd(t)
		} else {
			usual(t)
		}
		return nil
	}
}

func signalSelf(signal syscall.Signal) func(*spmd.Team) {
	return func(*spmd.Team) {
		_ = syscall.Kill(os.Getpid(), signal)
		time.Sleep(time.Hour)
	}
}

func sums(n int) func(*spmd.Team) {
	return func(t *spmd.Team) { collectives.Allreduce(t, make([]int32, n), make([]int32, n), spmd.Sum) }
}

func sumsLater(op spmd.Op) func(*spmd.Team) {
	return func(t *spmd.Team) { collectives.AllreduceAsync(t, make([]int32, 4), make([]int32, 4), op).Wait() }
}

func sleep(*spmd.Team) { time.Sleep(time.Hour) }

var barrier = (*spmd.Team).Barrier

var faults = map[string]fault{
	"error":           {onRank2(func(t *spmd.Team) { t.Fail(errors.New("no such file")) }, barrier), []string{"rank 2: no such file"}},
	"error-unheard":   {onRank2(func(t *spmd.Team) { t.Fail(errors.New("no such file")) }, sleep), []string{"rank 2: no such file"}},
	"error-everyone":  {func(*spmd.Team) error { return errors.New("wrong flag") }, []string{"rank 0: wrong flag"}},
	"panic":           {onRank2(func(*spmd.Team) { panic("boom") }, barrier), []string{"rank 2: panic: boom"}},
	"stop":            {onRank2(signalSelf(syscall.SIGSTOP), barrier), []string{"rank 2 is missing"}},
	"hang":            {onRank2(sleep, barrier), []string{"rank 2 is missing", "ranks 0-1 wait at Barrier"}},
	"other-call":      {onRank2(barrier, sums(4)), []string{"disagree", "Allreduce of 4 int32 by Sum", "rank 2 is at Barrier"}},
	"other-length":    {onRank2(sums(5), sums(1<<20)), []string{"disagree", "Allreduce of 5 int32", "Allreduce of 1048576 int32"}},
	"other-operation": {onRank2(sumsLater(spmd.Max), sumsLater(spmd.Sum)), []string{"disagree", "Allreduce of 4 int32"}},
	"early-return":    {onRank2(func(*spmd.Team) {}, barrier), []string{"disagree", "rank 2 is at the end of Run"}},
	"deadlock": {
		onRank2(func(t *spmd.Team) { spmd.Receive(t, 0, 0, []int{0}) }, barrier),
		[]string{"wait for each other", "ranks 0-1 wait at Barrier", "rank 2 waits at Receive"},
	},
	"root-hangs": {func(t *spmd.Team) error {
		if t.Rank() == 0 {
			sleep(t)
		}
		return nil
	}, []string{"rank 0 is missing"}},
	"stop-during-put": {func(t *spmd.Team) error {
		w := spmd.NewWindow[int64](t, 1)
		return onRank2(signalSelf(syscall.SIGSTOP), func(*spmd.Team) {
			time.Sleep(100 * time.Millisecond)
			w.At(2, 0).Put([]int64{1})
		})(t)
	}, []string{"rank 2 is missing"}},
	"kill": {onRank2(signalSelf(syscall.SIGKILL), barrier), nil},
}

// killedRank matches how MPI names a rank that was killed. It ends the other ranks before they can.
func killedRank() *regexp.Regexp {
	switch version := spmd.MPIVersion(); {
	case strings.HasPrefix(version, "MPICH"):
		return regexp.MustCompile(`PID \d+ RUNNING AT`)
	case strings.HasPrefix(version, "Open MPI v5"):
		return regexp.MustCompile(`rank 2|Peer host: +h2`)
	}
	return regexp.MustCompile(`rank 2`)
}

func TestFaultsEndTheJobWithOneMessage(t *testing.T) {
	for place, job := range map[string]mpitest.Job{"one host": {Ranks: 3}, "two hosts": {Ranks: 3, TwoHosts: true}} {
		for _, name := range slices.Sorted(maps.Keys(faults)) {
			t.Run(place+"/"+name, func(t *testing.T) {
				t.Parallel()
				o := job.Run(t, program(name)...)
				if name != "kill" {
					o.FailedOnce(t, os.Args[0], faults[name].phrases...)
				} else if o.Status == 0 || !killedRank().MatchString(o.String()) {
					t.Errorf("nothing names the killed rank: %v", o)
				}
			})
		}
	}
}

// healthySlowRanks has each rank in turn work for longer than the timeout.
func healthySlowRanks() {
	spmd.Config{StallTimeout: shortTimeout}.Run(func(t *spmd.Team) error {
		for _, slow := range []int{0, 2} {
			if t.Rank() == slow {
				_ = t.Busy(func() error {
					time.Sleep(4 * shortTimeout)
					return nil
				})
			}
			t.Barrier()
		}
		return nil
	})
}

func TestBusyRanksDoNotTripTheTimeout(t *testing.T) {
	t.Parallel()
	mpitest.Job{Ranks: 3, TwoHosts: true}.Succeed(t, program("patience")...)
}
