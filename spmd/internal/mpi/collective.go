package mpi

/*
#include "shim.h"

// Open MPI's vectorised sum of 8- and 16-bit integers saturates, where Go's wraps.
static void add_wrapping(void *in, void *inout, int *count, MPI_Datatype *type) {
  if (*type == MPI_INT8_T || *type == MPI_UINT8_T)
    for (int i = 0; i < *count; i++) ((uint8_t *)inout)[i] += ((uint8_t *)in)[i];
  else
    for (int i = 0; i < *count; i++) ((uint16_t *)inout)[i] += ((uint16_t *)in)[i];
}

// Some MPIs, such as MPICH 4.0, compare unsigned integers as signed.
#define KEEP(T, better) \
  for (T *a = in, *b = inout, *end = a + *count; a < end; a++, b++) *b = *a better *b ? *a : *b
#define UNSIGNED_EXTREME(name, better) \
  static void name(void *in, void *inout, int *count, MPI_Datatype *type) { \
    if (*type == MPI_UINT8_T) KEEP(uint8_t, better); \
    else if (*type == MPI_UINT16_T) KEEP(uint16_t, better); \
    else if (*type == MPI_UINT32_T) KEEP(uint32_t, better); \
    else KEEP(uint64_t, better); \
  }
UNSIGNED_EXTREME(min_unsigned, <)
UNSIGNED_EXTREME(max_unsigned, >)

static MPI_Op reduction_of(int op, number n) {
  static MPI_Op own[4];
  MPI_User_function *function = NULL;
  if (op_of(op) == MPI_SUM && n.size <= 2) function = add_wrapping;
  if (op_of(op) == MPI_MIN && n.class == 'u') function = min_unsigned;
  if (op_of(op) == MPI_MAX && n.class == 'u') function = max_unsigned;
  if (!function) return op_of(op);
  if (!own[op]) MPI_Op_create(function, 1, &own[op]);
  return own[op];
}

static void *in_place(char *dst, char *src) { return dst == src ? MPI_IN_PLACE : src; }

static int broadcast(MPI_Comm c, char *data, int bytes, int root) { return MPI_Bcast(data, bytes, MPI_BYTE, root, c); }

static int reduce(MPI_Comm c, char *dst, char *src, int count, number n, int op, int root) {
  return MPI_Reduce(in_place(dst, src), dst, count, type_of(n), reduction_of(op, n), root, c);
}

static int allreduce(MPI_Comm c, char *dst, char *src, int count, number n, int op) {
  return MPI_Allreduce(in_place(dst, src), dst, count, type_of(n), reduction_of(op, n), c);
}

static int start_allreduce(MPI_Comm c, char *dst, char *src, int count, number n, int op, MPI_Request *request) {
  return MPI_Iallreduce(in_place(dst, src), dst, count, type_of(n), reduction_of(op, n), c, request);
}

static int reduce_scatter(MPI_Comm c, char *dst, char *src, int count, number n, int op) {
  return MPI_Reduce_scatter_block(src, dst, count, type_of(n), reduction_of(op, n), c);
}

static int gather(MPI_Comm c, char *dst, char *src, size_t bytes, int root) {
  span s = span_of(bytes);
  return span_done(s, MPI_Gather(src, s.count, s.type, dst, s.count, s.type, root, c));
}

static int scatter(MPI_Comm c, char *dst, char *src, size_t bytes, int root) {
  span s = span_of(bytes);
  return span_done(s, MPI_Scatter(src, s.count, s.type, dst, s.count, s.type, root, c));
}

static int allgather(MPI_Comm c, char *dst, char *src, size_t bytes) {
  span s = span_of(bytes);
  return span_done(s, MPI_Allgather(src, s.count, s.type, dst, s.count, s.type, c));
}

static int alltoall(MPI_Comm c, char *dst, char *src, size_t bytes) {
  span s = span_of(bytes);
  return span_done(s, MPI_Alltoall(src, s.count, s.type, dst, s.count, s.type, c));
}
*/
import "C"

import (
	"slices"

	"github.com/convoy/convoy/internal/call"
)

// MaxBytes is the most that one call takes where MPI counts elements in an int.
const MaxBytes = 1 << 30

// Collective performs op, and blocks until this rank's part is done. A buffer
// that the rank does not use is nil. Broadcast uses only dst.
func (c *Comm) Collective(op call.Call, dst, src []byte) {
	to := address(dst)
	from := address(src)
	bytes := C.size_t(op.Bytes)
	root := C.int(op.Root)
	switch op.Kind() {
	case call.Barrier:
		c.Barrier()
	case call.Gather:
		check("MPI_Gather", C.gather(c.handle, to, from, bytes, root))
	case call.Scatter:
		check("MPI_Scatter", C.scatter(c.handle, to, from, bytes, root))
	case call.Allgather:
		check("MPI_Allgather", C.allgather(c.handle, to, from, bytes))
	case call.Alltoall:
		check("MPI_Alltoall", C.alltoall(c.handle, to, from, bytes))
	case call.ReduceScatter:
		c.reduceScatter(op, dst, src)
	default:
		for lo := 0; lo < int(op.Bytes); lo += MaxBytes {
			hi := min(lo+MaxBytes, int(op.Bytes))
			c.elementwise(op, part(dst, lo, hi), part(src, lo, hi))
		}
	}
}

func elementsOf(op call.Call, data []byte) (count C.int, number C.number) {
	return C.int(len(data) / op.Size()), numberOf(op.Element(), op.Size())
}

func part(b []byte, lo, hi int) []byte {
	if b == nil {
		return nil
	}
	return b[lo:hi]
}

func (c *Comm) elementwise(op call.Call, dst, src []byte) {
	if op.Kind() == call.Broadcast {
		check("MPI_Bcast", C.broadcast(c.handle, address(dst), C.int(len(dst)), C.int(op.Root)))
		return
	}
	count, number := elementsOf(op, src)
	if op.Kind() == call.Reduce {
		if op.Root > 0 && address(dst) == address(src) {
			src = slices.Clone(src) // MPICH 4.0 crashes on a reduction in place, except at rank 0
		}
		code := C.reduce(c.handle, address(dst), address(src), count, number, C.int(op.Op()), C.int(op.Root))
		check("MPI_Reduce", code)
	} else {
		check("MPI_Allreduce", C.allreduce(c.handle, address(dst), address(src), count, number, C.int(op.Op())))
	}
}

func (c *Comm) reduceScatter(op call.Call, dst, src []byte) {
	if len(src) <= MaxBytes {
		count, number := elementsOf(op, dst)
		code := C.reduce_scatter(c.handle, address(dst), address(src), count, number, C.int(op.Op()))
		check("MPI_Reduce_scatter_block", code)
		return
	}
	op = op.As(call.Reduce)
	for rank := range c.Size {
		op.Root = int32(rank)
		c.Collective(op, dst, src[rank*len(dst):][:len(dst)])
	}
}

// StartAllreduce starts an allreduce of at most [MaxBytes].
func (c *Comm) StartAllreduce(op call.Call, dst, src []byte) Request {
	var request C.MPI_Request
	count, number := elementsOf(op, src)
	code := C.start_allreduce(c.handle, address(dst), address(src), count, number, C.int(op.Op()), &request)
	check("MPI_Iallreduce", code)
	return Request{handle: request, active: true}
}

// Barrier blocks until all ranks have called it.
func (c *Comm) Barrier() { check("MPI_Barrier", C.MPI_Barrier(c.handle)) }
