package memory

import "github.com/convoy/convoy/internal/simd"

// An Account counts the buffers that are taken from it. A nil one counts nothing.
type Account struct {
	Used int // bytes
	// Trial has it hand out no memory, so that code which only takes buffers shows what it would need.
	Trial bool
	// Arena, if set, is where its buffers come from, in turn.
	Arena []byte
}

// Take returns n zeroed elements on a cache line, or none in a trial.
func Take[T any](a *Account, n int) []T {
	if a != nil {
		a.Used += simd.Allocated[T](n)
		if a.Trial {
			return nil
		} else if a.Arena != nil {
			return simd.As[T](a.Arena[a.Used-simd.Allocated[T](n) : a.Used])[:n]
		}
	}
	return simd.Alloc[T](n)
}
