package mpi

/*
#include "shim.h"

typedef struct { int code; MPI_Request request; } started;
typedef struct { int code, done, source, tag; MPI_Count bytes; MPI_Request request; } outcome;

static started start_send(MPI_Comm c, char *data, size_t bytes, int to, int tag) {
  started r;
  span s = span_of(bytes);
  r.code = span_done(s, MPI_Isend(data, s.count, s.type, to, tag, c, &r.request));
  return r;
}

static started start_receive(MPI_Comm c, char *data, size_t bytes, int from, int tag) {
  started r;
  span s = span_of(bytes);
  r.code = span_done(s, MPI_Irecv(data, s.count, s.type, from, tag, c, &r.request));
  return r;
}

static outcome described(outcome r, MPI_Status *status) {
  r.source = status->MPI_SOURCE, r.tag = status->MPI_TAG;
  MPI_Get_elements_x(status, MPI_BYTE, &r.bytes);
  return r;
}

static outcome test(MPI_Request request, int describe) {
  outcome r = {.request = request};
  MPI_Status status;
  r.code = MPI_Test(&r.request, &r.done, &status);
  return r.done && describe && !r.code ? described(r, &status) : r;
}

static outcome probe(MPI_Comm c, int tag) {
  outcome r = {0};
  MPI_Status status;
  r.code = MPI_Iprobe(MPI_ANY_SOURCE, tag, c, &r.done, &status);
  return r.done && !r.code ? described(r, &status) : r;
}
*/
import "C"

// A Request is an operation in flight. The zero value is complete.
type Request struct {
	handle    C.MPI_Request
	active    bool
	receiving C.int

	Envelope // of a completed receive
}

// An Envelope describes a message.
type Envelope struct{ Source, Tag, Bytes int }

func envelopeOf(o C.outcome) Envelope { return Envelope{int(o.source), int(o.tag), int(o.bytes)} }

// Done advances the operation, and reports whether it is complete.
func (r *Request) Done() bool {
	if r.active {
		o := C.test(r.handle, r.receiving)
		check("MPI_Test", o.code)
		r.active, r.Envelope = o.done == 0, envelopeOf(o)
	}
	return !r.active
}

// Send starts to send a message.
func (c *Comm) Send(data []byte, to, tag int) Request {
	s := C.start_send(c.handle, address(data), C.size_t(len(data)), C.int(to), C.int(tag))
	check("MPI_Isend", s.code)
	return Request{handle: s.request, active: true}
}

// Receive starts to receive a message.
func (c *Comm) Receive(data []byte, from, tag int) Request {
	s := C.start_receive(c.handle, address(data), C.size_t(len(data)), C.int(from), C.int(tag))
	check("MPI_Irecv", s.code)
	return Request{handle: s.request, active: true, receiving: 1}
}

// Probe drives MPI's progress, and describes a message with the tag that has arrived, if there is one.
func (c *Comm) Probe(tag int) (Envelope, bool) {
	o := C.probe(c.handle, C.int(tag))
	check("MPI_Iprobe", o.code)
	return envelopeOf(o), o.done != 0
}
