package call

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"
	"unsafe"
)

var (
	layouts   sync.Map // from a type without pointers to its fingerprint
	typeNames sync.Map // from a fingerprint to the name of its type
)

// layoutOf returns the fingerprint of an element type. It panics if the type holds pointers,
// which mean nothing to another rank.
func layoutOf(t reflect.Type) uint32 {
	if layout, known := layouts.Load(t); known {
		return layout.(uint32)
	}
	if t.Size() == 0 || !Plain(t) {
		panic(fmt.Sprintf("%v cannot go between ranks: it is empty or holds pointers", t))
	}
	layout := Fingerprint(t)
	layouts.Store(t, layout)
	return layout
}

// OfFunction describes the registration of a function of this type.
func OfFunction(t reflect.Type) Call {
	return Call{Subject: Fingerprint(t), form: uint64(Register) | uint64(reflect.Func)<<elementShift}
}

// Fingerprint returns a hash of a type's name and structure, which is the same in every process.
func Fingerprint(t reflect.Type) uint32 {
	hash := fnv.New32a()
	describe(hash, t, map[reflect.Type]bool{})
	typeNames.Store(hash.Sum32(), t.String())
	return hash.Sum32()
}

func describe(w io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	fmt.Fprintln(w, t, t.Kind(), t.Size())
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Array, reflect.Slice, reflect.Map:
		describe(w, t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprintln(w, field.Name)
			describe(w, field.Type, seen)
		}
	case reflect.Func:
		describe(w, t.In(0), seen)
		for result := range t.Outs() {
			describe(w, result, seen)
		}
	}
}

// Plain reports whether a type holds no pointers.
func Plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return Plain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !Plain(field.Type) {
				return false
			}
		}
		return true
	default:
		return t.Kind() <= reflect.Complex128
	}
}

// Overlap reports whether two slices share memory.
func Overlap[T any](a, b []T) bool {
	size := unsafe.Sizeof(*new(T))
	startA := uintptr(unsafe.Pointer(unsafe.SliceData(a)))
	startB := uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return max(startA, startB) < min(startA+uintptr(len(a))*size, startB+uintptr(len(b))*size)
}
