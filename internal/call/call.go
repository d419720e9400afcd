// Package call describes a collective operation, so that ranks can compare
// what they called and so that it can be handed to MPI.
package call

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
)

// A Kind is a collective operation.
type Kind uint8

// The kinds.
const (
	Barrier Kind = iota
	Broadcast
	Reduce
	Allreduce
	AllreduceWindow
	ReduceScatter
	Gather
	Allgather
	Scatter
	Alltoall
	Split
	FreeTeam
	NewWindow
	FreeWindow
	Finish
)

var kindNames = [...]string{
	"Barrier", "Broadcast", "Reduce", "Allreduce", "AllreduceWindow", "ReduceScatter", "Gather", "Allgather",
	"Scatter", "Alltoall", "Split", "Team.Free", "NewWindow", "Window.Free", "the end of Run",
}

func (k Kind) String() string { return kindNames[k] }

// A Call is what all ranks must agree on when they enter a collective.
type Call struct {
	Bytes int64 // for each rank
	Root  int32
	Kind  Kind
	Op    uint8 // a simd.Op
	Type  uint8 // a reflect.Kind
	Size  uint8 // of an element, if it is a number
}

// Of describes a collective on count elements for each rank.
func Of[T any](kind Kind, count, root int) Call {
	size := unsafe.Sizeof(*new(T))
	return Call{Bytes: int64(count) * int64(size), Root: int32(root), Kind: kind, Type: uint8(TypeOf[T]()), Size: uint8(size)}
}

// With adds a reduction's operation.
func (c Call) With(op simd.Op) Call {
	if op < simd.Sum || op > simd.Max {
		panic(fmt.Sprintf("%v: there is no operation %d", c.Kind, op))
	}
	c.Op = uint8(op)
	return c
}

func (c Call) String() string {
	text, element := c.Kind.String(), reflect.Kind(c.Type)
	switch {
	case element == reflect.Invalid:
		return text
	case c.Kind == NewWindow:
		return fmt.Sprintf("%s of %v", text, element)
	case element <= reflect.Complex128:
		text += fmt.Sprintf(" of %d %v", c.Bytes/int64(c.Size), element)
	default:
		text += fmt.Sprintf(" of %d bytes", c.Bytes)
	}
	if c.Kind >= Reduce && c.Kind <= ReduceScatter {
		text += [...]string{" by Sum", " by Prod", " by Min", " by Max"}[c.Op]
	}
	if c.Kind == Broadcast || c.Kind == Reduce || c.Kind == Gather || c.Kind == Scatter {
		text += fmt.Sprintf(" with root %d", c.Root)
	}
	return text
}

// TypeOf returns T's kind. It panics if T holds pointers, which mean nothing to another rank.
func TypeOf[T any]() reflect.Kind {
	t := reflect.TypeFor[T]()
	kind := t.Kind()
	if kind > reflect.Complex128 && (t.Size() == 0 || !plain(t)) {
		panic(fmt.Sprintf("%v cannot go between ranks: it is empty or holds pointers", t))
	}
	return kind
}

func plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return plain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !plain(field.Type) {
				return false
			}
		}
		return true
	default:
		return t.Kind() <= reflect.Complex128
	}
}
