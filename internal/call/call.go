// Package call describes a collective operation or a message, so that ranks can compare
// what they called and so that it can be handed to MPI.
package call

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/convoy/convoy/internal/reduce"
)

// A Kind is an operation.
type Kind uint8

// The kinds.
const (
	Barrier Kind = iota
	BarrierAsync
	Broadcast
	BroadcastAsync
	Reduce
	Allreduce
	AllreduceWindow
	ReduceScatter
	Scan
	ExclusiveScan
	Gather
	Allgather
	Scatter
	Alltoall
	Gatherv
	Allgatherv
	Scatterv
	Alltoallv
	NeighbourExchange
	Split
	Grid
	Communicator
	FreeTeam
	NewWindow
	FreeWindow
	Register
	Drain
	PlainAllreduce
	Finish
	Message
)

// The parts of a [Call] that its description shows.
const (
	hasCount = 1 << iota
	hasOp
	hasRoot
	hasWindow
)

var kinds = [...]struct {
	name  string
	parts int
}{
	Barrier:           {"Barrier", 0},
	BarrierAsync:      {"BarrierAsync", 0},
	Broadcast:         {"Broadcast", hasCount | hasRoot},
	BroadcastAsync:    {"BroadcastAsync", hasCount | hasRoot},
	Reduce:            {"Reduce", hasCount | hasOp | hasRoot},
	Allreduce:         {"Allreduce", hasCount | hasOp},
	AllreduceWindow:   {"AllreduceWindow", hasCount | hasOp | hasWindow},
	ReduceScatter:     {"ReduceScatter", hasCount | hasOp},
	Scan:              {"Scan", hasCount | hasOp},
	ExclusiveScan:     {"ExclusiveScan", hasCount | hasOp},
	Gather:            {"Gather", hasCount | hasRoot},
	Allgather:         {"Allgather", hasCount},
	Scatter:           {"Scatter", hasCount | hasRoot},
	Alltoall:          {"Alltoall", hasCount},
	Gatherv:           {"Gatherv", hasRoot},
	Allgatherv:        {"Allgatherv", 0},
	Scatterv:          {"Scatterv", hasRoot},
	Alltoallv:         {"Alltoallv", 0},
	NeighbourExchange: {"NeighbourExchange", 0},
	Split:             {"Split", 0},
	Grid:              {"Grid", 0},
	Communicator:      {"Communicator", 0},
	FreeTeam:          {"Team.Free", 0},
	NewWindow:         {"NewWindow", 0},
	FreeWindow:        {"Window.Free", hasWindow},
	Register:          {"Register", 0},
	Drain:             {"Drain", 0},
	PlainAllreduce:    {"PlainAllreduce", hasCount},
	Finish:            {"the end of Run", 0},
	Message:           {"a message", 0},
}

func (k Kind) String() string { return kinds[k].name }

// A Call is what all ranks must agree on when they enter a collective.
// It has only four fields, so that the compiler keeps it in registers.
type Call struct {
	Bytes int64 // for each rank
	Root  int32
	// Subject is the serial number of a window, or else the fingerprint of an element type that is not a number.
	Subject uint32
	form    uint64 // a byte for each of the kind, the operation, the element's kind, and its size
}

// The places of the bytes of a call's form.
const (
	opShift = 8 * (1 + iota)
	elementShift
	sizeShift
)

// New describes a collective that has no elements.
func New(kind Kind) Call { return Call{form: uint64(kind)} }

// Of describes a collective on count elements for each rank. It panics if T cannot go between ranks.
func Of[T any](kind Kind, count, root int) Call {
	t, size := reflect.TypeFor[T](), unsafe.Sizeof(*new(T))
	element := t.Kind()
	c := Call{Bytes: int64(count) * int64(size), Root: int32(root)}
	c.form = uint64(kind) | uint64(element)<<elementShift | uint64(uint8(size))<<sizeShift
	if element > reflect.Complex128 {
		c.Subject = layoutOf(t)
	}
	return c
}

// Kind returns the operation.
func (c Call) Kind() Kind { return Kind(c.form) }

// Op returns how a reduction combines elements.
func (c Call) Op() reduce.Op { return reduce.Op(c.form >> opShift) }

// Element returns the kind of the call's elements.
func (c Call) Element() reflect.Kind { return reflect.Kind(uint8(c.form >> elementShift)) }

// Size returns the bytes of an element, if it is a number.
func (c Call) Size() int { return int(uint8(c.form >> sizeShift)) }

// With adds a reduction's operation.
func (c Call) With(op reduce.Op) Call {
	c.form |= uint64(op) << opShift
	return c
}

// As returns the same arguments for another operation.
func (c Call) As(kind Kind) Call {
	c.form = c.form&^0xff | uint64(kind)
	return c
}

func (c Call) isNumber() bool {
	return c.Element() <= reflect.Complex128 && c.Element() != reflect.Invalid
}

// SameType reports whether two calls have one element type.
func (c Call) SameType(other Call) bool {
	return c.Element() == other.Element() && c.Subject == other.Subject
}

// TypeName names the element type.
func (c Call) TypeName() string {
	if c.isNumber() {
		return c.Element().String()
	}
	if name, known := typeNames.Load(c.Subject); known {
		return name.(string)
	}
	return "another " + c.Element().String() + " type"
}

func (c Call) String() string {
	text, parts := c.Kind().String(), kinds[c.Kind()].parts
	switch {
	case c.Element() == reflect.Invalid:
	case parts&hasCount == 0:
		text += " of " + c.TypeName()
	case c.isNumber():
		text += fmt.Sprintf(" of %d %s", c.Bytes/int64(c.Size()), c.TypeName())
	default:
		text += fmt.Sprintf(" of %d bytes of %s", c.Bytes, c.TypeName())
	}
	if parts&hasOp != 0 {
		text += fmt.Sprintf(" by %v", c.Op())
	}
	if parts&hasRoot != 0 {
		text += fmt.Sprintf(" with root %d", c.Root)
	}
	if parts&hasWindow != 0 {
		text += fmt.Sprintf(" on window %d", c.Subject)
	}
	return text
}
