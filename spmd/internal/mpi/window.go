package mpi

/*
#include "shim.h"

typedef struct { int code; MPI_Request request; } issued;

static int allocate_shared(MPI_Comm c, MPI_Aint bytes, void **base, MPI_Win *win) {
  int unit, code = MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, c, base, win);
  return code ? code : MPI_Win_shared_query(*win, 0, &bytes, &unit, base);
}

static int expose(MPI_Comm c, char *base, MPI_Aint bytes, MPI_Win *win) {
  int code = MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, c, win);
  if (code) return code;
  MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
  return MPI_Win_lock_all(MPI_MODE_NOCHECK, *win);
}

static issued put(MPI_Win win, char *src, int bytes, int rank, MPI_Aint at) {
  issued r;
  r.code = MPI_Rput(src, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, win, &r.request);
  return r;
}

static issued get(MPI_Win win, char *dst, int bytes, int rank, MPI_Aint at) {
  issued r;
  r.code = MPI_Rget(dst, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, win, &r.request);
  return r;
}

static issued accumulate(MPI_Win win, char *old, char *src, int count, number n, int op, int rank, MPI_Aint at) {
  issued r;
  MPI_Datatype t = type_of(n);
  r.code = old ? MPI_Rget_accumulate(src, count, t, old, count, t, rank, at, count, t, op_of(op), win, &r.request)
               : MPI_Raccumulate(src, count, t, rank, at, count, t, op_of(op), win, &r.request);
  return r;
}

static int compare_and_swap(MPI_Win win, char *old, char *pair, number n, int rank, MPI_Aint at) {
  int code = MPI_Compare_and_swap(pair + n.size, pair, old, type_of(n), rank, at, win);
  return code ? code : MPI_Win_flush(rank, win);
}
*/
import "C"

import (
	"reflect"
	"unsafe"
)

// A Window is memory that MPI shares or exposes.
type Window struct {
	handle C.MPI_Win
	locked bool
}

// AllocateShared returns one block of memory that all of the ranks map.
func (c *Comm) AllocateShared(bytes int) (*Window, []byte, error) {
	var handle C.MPI_Win
	var base unsafe.Pointer
	own := 0
	if c.Rank == 0 {
		own = bytes
	}
	if err := errorOf("MPI_Win_allocate_shared", C.allocate_shared(c.handle, C.MPI_Aint(own), &base, &handle)); err != nil {
		return nil, nil, err
	}
	return &Window{handle: handle}, unsafe.Slice((*byte)(base), bytes), nil
}

// Expose opens memory from outside Go's heap to one-sided access by the other ranks.
func (c *Comm) Expose(memory []byte) (*Window, error) {
	var handle C.MPI_Win
	if err := errorOf("MPI_Win_create", C.expose(c.handle, address(memory), C.MPI_Aint(len(memory)), &handle)); err != nil {
		return nil, err
	}
	return &Window{handle, true}, nil
}

// Free releases the window. All of its ranks call it.
func (w *Window) Free() {
	if w.locked {
		check("MPI_Win_unlock_all", C.MPI_Win_unlock_all(w.handle))
	}
	check("MPI_Win_free", C.MPI_Win_free(&w.handle))
}

func requestOf(name string, r C.issued) Request {
	check(name, r.code)
	return Request{handle: r.request, active: true}
}

// Put starts to write at most [MaxBytes]. They have arrived only after a [Window.Flush].
func (w *Window) Put(src []byte, rank, at int) Request {
	return requestOf("MPI_Rput", C.put(w.handle, address(src), C.int(len(src)), C.int(rank), C.MPI_Aint(at)))
}

// Get starts to read at most [MaxBytes].
func (w *Window) Get(dst []byte, rank, at int) Request {
	return requestOf("MPI_Rget", C.get(w.handle, address(dst), C.int(len(dst)), C.int(rank), C.MPI_Aint(at)))
}

// Accumulate starts to apply op atomically to each element. If old is not empty it receives their former values.
func (w *Window) Accumulate(old, src []byte, kind reflect.Kind, size, op, rank, at int) Request {
	if len(old) == 0 {
		old = nil
	}
	return requestOf("MPI_Raccumulate", C.accumulate(w.handle, address(old), address(src),
		C.int(len(src)/size), numberOf(kind, size), C.int(op), C.int(rank), C.MPI_Aint(at)))
}

// CompareAndSwap blocks until it is done. The pair holds the expected bits, then the new ones.
func (w *Window) CompareAndSwap(old, pair []byte, rank, at int) {
	check("MPI_Compare_and_swap", C.compare_and_swap(w.handle, address(old), address(pair),
		numberOf(reflect.Int, len(old)), C.int(rank), C.MPI_Aint(at)))
}

// Flush blocks until this rank's operations on another have taken effect there.
func (w *Window) Flush(rank int) { check("MPI_Win_flush", C.MPI_Win_flush(C.int(rank), w.handle)) }
