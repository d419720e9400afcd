package collectives

import (
	"cmp"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// boxed returns a slice that holds one value for a collective, without allocating.
func boxed[T any](t *spmd.Team, kind call.Kind, value T) []T {
	c := call.Of[T](kind, 1, 0) // refuses a type with pointers
	t.Link().Check(c.Kind())
	box := simd.As[T](scratch(t, valueScratch, sizeOf[T]()))
	box[0] = value
	return box
}

// BroadcastValue returns root's value.
func BroadcastValue[T any](t *spmd.Team, value T, root int) T {
	box := boxed(t, call.Broadcast, value)
	Broadcast(t, box, root)
	return box[0]
}

// AllreduceValue returns the combination of all ranks' values.
func AllreduceValue[T Reducible](t *spmd.Team, value T, op spmd.Op) T {
	box := boxed(t, call.Allreduce, value)
	Allreduce(t, box, box, op)
	return box[0]
}

// AllreduceValueFunc returns the combination of all ranks' values by a function, like [AllreduceFunc].
func AllreduceValueFunc[T any](t *spmd.Team, value T, op func(a, b T) T) T {
	box := boxed(t, call.Allreduce, value)
	AllreduceFunc(t, box, box, op)
	return box[0]
}

// ReduceValue returns the combination of all ranks' values on root, and elsewhere the caller's own value.
func ReduceValue[T Reducible](t *spmd.Team, value T, op spmd.Op, root int) T {
	box := boxed(t, call.Reduce, value)
	Reduce(t, box, box, op, root)
	return box[0]
}

// ScanValue returns the combination of the values of the ranks up to the caller, and its own.
func ScanValue[T Reducible](t *spmd.Team, value T, op spmd.Op) T {
	box := boxed(t, call.Scan, value)
	Scan(t, box, box, op)
	return box[0]
}

// ExclusiveScanValue returns the combination of the values of the ranks before the caller. By Sum, that is an offset.
func ExclusiveScanValue[T Reducible](t *spmd.Team, value T, op spmd.Op) T {
	box := boxed(t, call.ExclusiveScan, value)
	ExclusiveScan(t, box, box, op)
	return box[0]
}

// AllgatherValue returns all ranks' values, by rank.
func AllgatherValue[T any](t *spmd.Team, value T) []T {
	all := make([]T, t.Size())
	Allgather(t, all, boxed(t, call.Allgather, value))
	return all
}

// GatherValue returns all ranks' values on root, by rank, and elsewhere nil.
func GatherValue[T any](t *spmd.Team, value T, root int) (all []T) {
	if t.Rank() == root {
		all = make([]T, t.Size())
	}
	Gather(t, all, boxed(t, call.Gather, value), root)
	return all
}

// A Located is a value and where it is, such as a rank or an index.
type Located[T Number] struct {
	Value T
	At    int
}

// MinLoc returns the lower of two values, and of equal ones that with the lower location.
// A NaN is lower than any number. It is an operation for [AllreduceFunc] and its relatives.
func MinLoc[T Number](a, b Located[T]) Located[T] {
	return earlier(a, b, cmp.Compare(a.Value, b.Value))
}

// MaxLoc is [MinLoc] for the higher of two values.
func MaxLoc[T Number](a, b Located[T]) Located[T] {
	return earlier(a, b, cmp.Compare(b.Value, a.Value))
}

func earlier[T Number](a, b Located[T], order int) Located[T] {
	if order < 0 || (order == 0 && a.At <= b.At) {
		return a
	}
	return b
}
