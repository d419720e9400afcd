package spmd

import (
	"math/rand/v2"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/simd"
)

// A long message to a neighbour moves in one of two ways. If its sender only waits for it, the two ranks stream it
// through their ring, each making one copy at the same time. If the sender has other things to do, its offer says
// where the message is, and the receiver pulls it from there with one copy by the kernel. Where the kernel does not
// allow that, it is streamed too.

// A source is the body of an offer that may be pulled.
type source struct {
	process int
	address uintptr
	// The witness shows that the process is the sender, whose number may mean another in the receiver's container.
	witness   uint64
	witnessAt uintptr
}

// A reach says whether the caller can read a neighbour's memory.
type reach uint8

const (
	untried reach = iota
	readable
	unreadable
)

var (
	process = os.Getpid()
	witness = rand.Uint64()
)

// sourceOf describes data, which stays pinned until the operation finishes.
func sourceOf(op *operation, data []byte) source {
	op.keep(data)
	return source{process, uintptr(unsafe.Pointer(&data[0])), witness, uintptr(unsafe.Pointer(&witness))}
}

// pull fills dst from an offer's source, and reports whether it could.
func (n *neighbour) pull(dst []byte, s source) bool {
	if n.reach == untried {
		seen := []uint64{^s.witness}
		n.reach = unreadable
		if readProcess(s.process, simd.As[byte](seen), s.witnessAt) && seen[0] == s.witness {
			n.reach = readable
		}
	}
	return n.reach == readable && readProcess(s.process, dst, s.address)
}

func readProcess(process int, dst []byte, address uintptr) bool {
	for len(dst) > 0 {
		into := unix.Iovec{Base: &dst[0]}
		into.SetLen(len(dst))
		from := unix.RemoteIovec{Base: address, Len: len(dst)}
		n, err := unix.ProcessVMReadv(process, []unix.Iovec{into}, []unix.RemoteIovec{from}, 0)
		if err != nil || n == 0 {
			return false
		}
		dst = dst[n:]
		address += uintptr(n)
	}
	return true
}
