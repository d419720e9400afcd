package conformance

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/spmd"
)

const (
	rankFlag     = "-as-rank"
	shortTimeout = time.Second
)

// collectiveCases need no windows, so they are quick on many nodes.
var collectiveCases = []func(*spmd.Team){
	reductions, bitsAndComplexNumbers, userOperations, scans, movements, varyingBlocks, singleValues, asyncCollectives,
}

// suite passes on any team, even of goroutines.
var suite = append([]func(*spmd.Team){
	barriers, putsAndGets, pointers, objects, stridedTransfers, sharedHeaps, signals,
	atomics, atomicOperations, fetchingAtomics, accumulates, mixedAccumulates, unsignedExtremes,
	messages, messagesOfAllSizes, messageStreams, teamsKeepMessagesApart, splits, grids,
	reductionTypes, windowReductions, slotProtocol, slotSums, inboxes, sparseRounds,
	remoteCalls, chainedCalls, callsAreServedInEveryWait, results, localMisuse,
}, collectiveCases...)

// suiteOnMPI is the rest of the suite.
var suiteOnMPI = []func(*spmd.Team){asyncReductions, communicators}

// programs are what ranks can run besides the faults.
var programs = map[string]func(){
	"suite": runs(func(t *spmd.Team) {
		for _, run := range slices.Concat(suiteOnMPI, suite) {
			run(t)
		}
		w := spmd.NewWindow[int32](t, 1)
		if t.Rank() == 0 {
			fmt.Printf("%d nodes, %s\n", len(t.Nodes()), w.Transport())
		}
	}),
	"collectives": runs(func(t *spmd.Team) {
		for _, run := range collectiveCases {
			run(t)
		}
	}),
	"soak":       runs(func(t *spmd.Team) { soak(t, 1_000_000) }),
	"contention": runs(contendedAtomics),
	"stranger":   runs(updatesFromAnotherGoroutine),
	"huge":       runs(hugeCounts),
	"nil":        runs(recoversFromNil),
	"cores":      runs(func(t *spmd.Team) { fmt.Println(t.Cores(), t.Crowded()) }),
	"big-window": runs(func(t *spmd.Team) { spmd.NewWindow[byte](t, 50<<20) }),
	"plain":      runs(putsBeforePlainAllreduce),
	"progress":   runs(servesPromptly),
	"caches":     runs(showCacheSettings),
	"join":       joinGompi,
	"traffic":    runs(trafficFollowsNodes),
	"patience":   healthySlowRanks,
}

func runs(main func(*spmd.Team)) func() {
	return func() {
		spmd.Run(func(t *spmd.Team) error {
			main(t)
			return nil
		})
	}
}

func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != rankFlag {
		os.Exit(m.Run())
	}
	if program, found := programs[os.Args[2]]; found {
		program()
	} else if misuse, found := misuses[os.Args[2]]; found {
		spmd.Run(misuse.main)
	} else {
		spmd.Config{StallTimeout: shortTimeout}.Run(faults[os.Args[2]].main)
	}
}

func program(name string) []string { return []string{os.Args[0], rankFlag, name} }

func expect[T comparable](t *spmd.Team, what string, got, want T) {
	if got != want {
		t.Fail(fmt.Errorf("%s on %d ranks: got %v, want %v", what, t.Size(), got, want))
	}
}

func expectEach[T comparable](t *spmd.Team, what string, got []T, want func(i int) T) {
	for i, x := range got {
		if x != want(i) {
			expect(t, fmt.Sprintf("%s, element %d of %d", what, i, len(got)), x, want(i))
		}
	}
}

func filled[T any](n int, value func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = value(i)
	}
	return s
}

func panics(f func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	f()
	return false
}

func expectPanic(t *spmd.Team, phrase string, f func()) {
	defer func() {
		if text := fmt.Sprint(recover()); !strings.Contains(text, phrase) {
			t.Fail(fmt.Errorf("want a panic with %q, got %s", phrase, text))
		}
	}()
	f()
}

func TestSuite(t *testing.T) {
	nodesOf := func(n int) string { return fmt.Sprint("CONVOY_RANKS_PER_NODE=", n) }
	run := func(name string, job mpitest.Job, want string) {
		t.Run(fmt.Sprint(name, "/", job.Ranks), func(t *testing.T) {
			if o := job.Succeed(t, program("suite")...); !strings.Contains(o.Stdout, want) {
				t.Errorf("want %q, got %v", want, o)
			}
		})
	}
	sizes := []int{1, 2, 3, 5, 6, 7}
	if testing.Short() {
		sizes = []int{1, 2, 5}
	}
	for _, n := range append(slices.Clone(sizes), 0) {
		run("shared", mpitest.Job{Ranks: n}, "1 nodes, shared memory")
	}
	for _, n := range sizes[1:] {
		perNode := 1 + n%2 // an odd count makes uneven nodes
		nodes := (n + perNode - 1) / perNode
		run("rma", mpitest.Job{Ranks: n, Env: []string{nodesOf(perNode)}}, fmt.Sprint(nodes, " nodes, MPI RMA"))
	}
	const byMessages = "CONVOY_TRANSPORT=messages"
	run("messages", mpitest.Job{Ranks: 2, Env: []string{nodesOf(1), byMessages}}, "2 nodes, messages")
	run("messages", mpitest.Job{Ranks: 5, Env: []string{nodesOf(2), byMessages}}, "3 nodes, messages")
	run("two hosts", mpitest.Job{Ranks: 4, TwoHosts: true}, "2 nodes, MPI RMA")
	if !testing.Short() {
		run("shared", mpitest.Job{Ranks: 32}, "1 nodes, shared memory")
	}
}

// Past 16 ranks and past 4 nodes, collectives take other routes.
func TestSuiteOfCollectivesOnManyNodes(t *testing.T) {
	mpitest.Job{Ranks: 17, Env: []string{"CONVOY_RANKS_PER_NODE=3"}}.Succeed(t, program("collectives")...)
}

var ranksAreGoroutines bool

// TestGoroutines is the test to run under the race detector.
func TestGoroutines(t *testing.T) {
	ranksAreGoroutines = true
	for _, n := range []int{1, 2, 3, 5} {
		finished := make(chan int, n)
		spmd.RunGoroutines(n, func(team *spmd.Team) error {
			for _, run := range suite {
				run(team)
			}
			soak(team, 3000)
			finished <- team.Rank()
			return nil
		})
		if len(finished) != n {
			t.Errorf("%d of %d ranks finished", len(finished), n)
		}
	}
}

func TestAtomicsFromManyGoroutinesAreRightOnANode(t *testing.T) {
	mpitest.Job{Ranks: 3}.Succeed(t, program("contention")...)
}

func TestMillionRoundsWithRandomDelays(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long")
	}
	mpitest.Job{Ranks: 3}.Succeed(t, program("soak")...)
}
