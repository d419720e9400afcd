//go:build !amd64 && !arm64

// Package goroutine tells goroutines apart.
package goroutine

import "golang.org/x/sys/unix"

// ID returns the number of the caller's thread, which stands for a goroutine that is locked to it.
func ID() uintptr { return uintptr(unix.Gettid()) }
