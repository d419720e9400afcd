package mpi

/*
#include "shim.h"

typedef struct { int code; MPI_Request request; } started;
typedef struct { int code, done, source, tag; MPI_Count bytes; MPI_Request request; } outcome;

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

// A short message is usually sent at once, so testing here saves a call from Go.
static outcome start_send(MPI_Comm c, char *data, size_t bytes, int to, int tag) {
  outcome r = {0};
  span s = span_of(bytes);
  r.code = span_done(s, MPI_Isend(data, s.count, s.type, to, tag, c, &r.request));
  return r.code ? r : test(r.request, 0);
}

// A probe that finds nothing drives MPI's progress, but may not see what that brings. So it looks twice.
// The source is negative if there is no message.
static outcome poll_for(MPI_Comm c, char *buffer, int room, int tag) {
  outcome r = {.source = -1};
  MPI_Status status;
  int found = 0;
  for (int look = 0; look < 2 && !found && !r.code; look++)
    r.code = MPI_Iprobe(MPI_ANY_SOURCE, tag, c, &found, &status);
  if (!found || r.code) return r;
  r = described(r, &status);
  if (r.bytes > room) return r;
  r.code = MPI_Irecv(buffer, r.bytes, MPI_BYTE, r.source, tag, c, &r.request);
  if (!r.code) r.code = MPI_Test(&r.request, &r.done, MPI_STATUS_IGNORE);
  return r;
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
	return Request{handle: s.request, active: s.done == 0}
}

// Active reports whether the operation was incomplete when it was last tested.
func (r *Request) Active() bool { return r.active }

// Receive starts to receive a message.
func (c *Comm) Receive(data []byte, from, tag int) Request {
	s := C.start_receive(c.handle, address(data), C.size_t(len(data)), C.int(from), C.int(tag))
	check("MPI_Irecv", s.code)
	return Request{handle: s.request, active: true, receiving: 1}
}

// Poll drives MPI's progress, and reports whether a message with the tag has arrived. The request's
// envelope describes it. If the message fits into buffer, the request is receiving it; otherwise it is left.
//
// It probes first because MPICH can lose a message when it receives from any rank and they are on several nodes.
func (c *Comm) Poll(buffer []byte, tag int) (r Request, found bool) {
	o := C.poll_for(c.handle, address(buffer), C.int(len(buffer)), C.int(tag))
	check("MPI_Iprobe", o.code)
	fits := int(o.bytes) <= len(buffer)
	return Request{handle: o.request, active: fits && o.done == 0, Envelope: envelopeOf(o)}, o.source >= 0
}
