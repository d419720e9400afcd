// Package collectives has the operations that all ranks of a team perform together:
// broadcasts, reductions and their relatives, and the slot protocol ([Slots]).
//
// All ranks of the team call a collective in the same order, with the same element
// type, length, operation and root. If they do not, the job ends with a message that
// says what two of them called. Buffers that overlap panic, unless the function allows it.
// The rules of package spmd on goroutines and failure apply.
//
// Within a node, data moves through shared memory and is combined in rank order, so
// a floating-point result is the same on all ranks and in every run. Between nodes,
// broadcasts and reductions by an [spmd.Op] cross the network once a node, not once a rank.
// [AllreduceAsync] is the exception: it is always MPI's, and combines in MPI's order.
package collectives

import (
	"fmt"
	"hash/crc32"
	"unsafe"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// A Number is an integer or a float.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint | ~float32 | ~float64
}

// A Reducible is an element type that an [spmd.Op] can reduce. Complex numbers have only Sum and Prod.
type Reducible interface {
	Number | ~complex64 | ~complex128
}

const (
	everyRank = -1
	// smallBytes is how much a rank reads in less time than another exchange takes.
	smallBytes = 8 << 10
	// fewRanks is the size of the largest team whose ranks each send straight to all others between nodes.
	fewRanks = 16
)

// describe checks the root, and returns the call that ranks compare.
func describe[T any](t *spmd.Team, kind call.Kind, count, root int) call.Call {
	if uint(root) >= uint(t.Size()) {
		panic(fmt.Sprintf("collectives: %v has root %d in a team of %d", kind, root, t.Size()))
	}
	return call.Of[T](kind, count, root)
}

func checkLength(kind call.Kind, name string, got, want int) {
	if got != want {
		panic(fmt.Sprintf("collectives: %v needs %d elements in %s, not %d", kind, want, name, got))
	}
}

func checkApart[T any](kind call.Kind, dst, src []T) {
	if call.Overlap(dst, src) {
		panic(fmt.Sprintf("collectives: the buffers of %v overlap", kind))
	}
}

func same[T any](a, b []T) bool {
	return len(a) == len(b) && unsafe.SliceData(a) == unsafe.SliceData(b)
}

// checkAlike ends the job if the caller's description of some arguments is not the first rank's.
func checkAlike(t *spmd.Team, what, description string) {
	own := crc32.ChecksumIEEE([]byte(description))
	if BroadcastValue(t, own, 0) != own {
		t.Fail(fmt.Errorf("ranks disagree: %s differ from the first rank's", what))
	}
}

func onOneNode(t *spmd.Team) bool { return len(t.Nodes()) == 1 }

// callMPI checks that the ranks agree, and then leaves the work to MPI, whose root may be numbered differently.
func callMPI(t *spmd.Team, c call.Call, root int, dst, src []byte) {
	t.Link().Agree(c)
	c.Root = int32(root)
	t.Link().CallMPI(c, dst, src)
}

// eachChunk cuts [0, n) into chunks of at most size. It visits one empty chunk if n is 0.
func eachChunk(n, size int, visit func(lo, hi int)) {
	for lo := 0; lo == 0 || lo < n; lo += size {
		visit(lo, min(lo+size, n))
	}
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// The uses of a team's scratch buffers, which may be needed at once.
const (
	sumsScratch = iota
	partialScratch
	arrivalScratch
	valueScratch
)

func scratch(t *spmd.Team, use, bytes int) []byte {
	buffer := &t.Link().Scratch[use]
	if len(*buffer) < bytes {
		*buffer = simd.Alloc[byte](bytes)
	}
	return (*buffer)[:bytes]
}
