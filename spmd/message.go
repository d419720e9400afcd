package spmd

import (
	"fmt"
	"unsafe"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
)

const (
	// AnyRank has [Receive] take the message of whichever rank sends first.
	AnyRank = -1
	// MaxTag is the largest tag. Messages between two ranks with one tag arrive in order.
	MaxTag = 32766
)

// Send sends data to a rank, and returns when data may be changed again.
// That may be only when the rank receives it.
func Send[T any](t *Team, to, tag int, data []T) { SendAsync(t, to, tag, data).Wait() }

// SendAsync starts a Send.
func SendAsync[T any](t *Team, to, tag int, data []T) Future {
	t.checkRank(to)
	bytes := messageOf(tag, data)
	op := t.job.newOperation("Send", t.members[to], bytes)
	op.add(t.mpi().Send(bytes, to, tag))
	return op.future()
}

// Receive waits for a message from a rank or from [AnyRank], and returns its
// number of elements and its sender. A message longer than buffer ends the job.
func Receive[T any](t *Team, from, tag int, buffer []T) (n, sender int) {
	if messageOf(tag, buffer); from == AnyRank {
		// MPICH can lose a message when it receives from any rank, and they are on several nodes.
		t.job.waitForMPI("Receive", func() bool {
			envelope, found := t.mpi().Probe(tag)
			from = envelope.Source
			return found
		})
	}
	op := startReceive(t, from, tag, buffer)
	op.future().Wait()
	envelope, size := op.requests[0].Envelope, int(unsafe.Sizeof(buffer[0]))
	if envelope.Bytes%size != 0 {
		t.Fail(fmt.Errorf("Receive expects elements of %d bytes, but rank %d sent %d bytes", size, t.members[envelope.Source], envelope.Bytes))
	}
	return envelope.Bytes / size, envelope.Source
}

// ReceiveAsync starts to receive a message of exactly buffer's length, from one given rank.
func ReceiveAsync[T any](t *Team, from, tag int, buffer []T) Future {
	op := startReceive(t, from, tag, buffer)
	op.exactly = 1 + len(simd.As[byte](buffer))
	return op.future()
}

func startReceive[T any](t *Team, from, tag int, buffer []T) *operation {
	t.checkRank(from)
	bytes := messageOf(tag, buffer)
	op := t.job.newOperation("Receive", nobody, bytes)
	op.add(t.mpi().Receive(bytes, from, tag))
	return op
}

func messageOf[T any](tag int, data []T) []byte {
	if tag < 0 || tag > MaxTag {
		panic(fmt.Sprintf("spmd: tag %d is outside 0 to %d", tag, MaxTag))
	}
	call.TypeOf[T]()
	return simd.As[byte](data)
}
