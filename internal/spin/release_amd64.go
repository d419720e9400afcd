//go:build !race

package spin

// Release stores a flag after the caller's earlier stores, which is all that x86 needs for a reader's
// atomic load to see them. Unlike an atomic store, it does not wait for the flag's cache line.
//
//go:noescape
func Release(flag *uint64, value uint64)
