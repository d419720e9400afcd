//go:build !amd64

package spin

func relax() {}

// Prefetch does nothing without assembly.
func Prefetch(*byte) {}
