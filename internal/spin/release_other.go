//go:build !amd64 || race

package spin

import "sync/atomic"

// Release stores a flag after the caller's earlier stores.
func Release(flag *uint64, value uint64) { atomic.StoreUint64(flag, value) }
