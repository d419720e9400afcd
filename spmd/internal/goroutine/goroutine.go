//go:build amd64 || arm64

// Package goroutine tells goroutines apart.
package goroutine

// ID returns a number that no other living goroutine has: the address of the runtime's record of the caller.
func ID() uintptr
