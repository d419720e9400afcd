package mpi

/*
#include "shim.h"

typedef struct { int code; MPI_Request request; } issued;

static int allocate_shared(MPI_Comm c, MPI_Aint bytes, void **base, MPI_Win *win) {
  int unit, code = MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, c, base, win);
  return code ? code : MPI_Win_shared_query(*win, 0, &bytes, &unit, base);
}

// expose reports whether the window is unified: whether loads and stores reach the memory that other ranks do.
static int expose(MPI_Comm c, char *base, MPI_Aint bytes, MPI_Win *win, int *unified) {
  int *model, found, code = MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, c, win);
  if (code) return code;
  MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
  *unified = !MPI_Win_get_attr(*win, MPI_WIN_MODEL, &model, &found) && found && *model == MPI_WIN_UNIFIED;
  return MPI_Win_lock_all(MPI_MODE_NOCHECK, *win);
}

static int put(MPI_Win win, char *src, int bytes, int rank, MPI_Aint at) {
  return MPI_Put(src, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, win);
}

static MPI_Datatype blocks_of(int blocks, int bytes, MPI_Aint stride) {
  MPI_Datatype type;
  MPI_Type_create_hvector(blocks, bytes, stride, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  return type;
}

static int move_blocks(MPI_Win win, _Bool put, char *local, int blocks, int bytes, MPI_Aint local_stride,
                       MPI_Aint remote_stride, int rank, MPI_Aint at) {
  MPI_Datatype here = blocks_of(blocks, bytes, local_stride), there = blocks_of(blocks, bytes, remote_stride);
  int code = put ? MPI_Put(local, 1, here, rank, at, 1, there, win) : MPI_Get(local, 1, here, rank, at, 1, there, win);
  MPI_Type_free(&here);
  MPI_Type_free(&there);
  return code;
}

static issued get(MPI_Win win, char *dst, int bytes, int rank, MPI_Aint at) {
  issued r;
  r.code = MPI_Rget(dst, bytes, MPI_BYTE, rank, at, bytes, MPI_BYTE, win, &r.request);
  return r;
}

static int accumulate(MPI_Win win, char *src, int count, number n, int op, int rank, MPI_Aint at) {
  return MPI_Accumulate(src, count, type_of(n), rank, at, count, type_of(n), op_of(op), win);
}

static issued get_accumulate(MPI_Win win, char *old, char *src, int count, number n, int op, int rank, MPI_Aint at) {
  issued r;
  MPI_Datatype t = type_of(n);
  r.code = MPI_Rget_accumulate(src, count, t, old, count, t, rank, at, count, t, op_of(op), win, &r.request);
  return r;
}

// MPI_Fetch_and_op will not do: Open MPI 4's UCX component has it add floats as integers.
static int fetch_and_op(MPI_Win win, char *old, char *src, number n, int op, int rank, MPI_Aint at) {
  MPI_Datatype t = type_of(n);
  return MPI_Get_accumulate(src, 1, t, old, 1, t, rank, at, 1, t, op_of(op), win);
}

static int compare_and_swap(MPI_Win win, char *old, char *pair, number n, int rank, MPI_Aint at) {
  return MPI_Compare_and_swap(pair + n.size, pair, old, type_of(n), rank, at, win);
}
*/
import "C"

import (
	"reflect"
	"unsafe"

	"github.com/convoy/convoy/internal/reduce"
)

// A Window is memory that MPI shares or exposes.
type Window struct {
	handle C.MPI_Win
	locked bool

	// Unified says that the window has MPI's unified memory model.
	Unified bool
}

// AllocateShared returns one block of memory that all of the ranks map.
func (c *Comm) AllocateShared(bytes int) (*Window, []byte, error) {
	var handle C.MPI_Win
	var base unsafe.Pointer
	own := 0
	if c.Rank == 0 {
		own = bytes
	}
	err := errorOf("MPI_Win_allocate_shared", C.allocate_shared(c.handle, C.MPI_Aint(own), &base, &handle))
	if err != nil {
		return nil, nil, err
	}
	return &Window{handle: handle}, unsafe.Slice((*byte)(base), bytes), nil
}

// Expose opens memory from outside Go's heap to one-sided access by the other ranks.
func (c *Comm) Expose(memory []byte) (*Window, error) {
	var handle C.MPI_Win
	var unified C.int
	err := errorOf("MPI_Win_create", C.expose(c.handle, address(memory), C.MPI_Aint(len(memory)), &handle, &unified))
	if err != nil {
		return nil, err
	}
	return &Window{handle: handle, locked: true, Unified: unified != 0}, nil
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

// A Target is a byte of some rank's memory in a window.
type Target struct{ Rank, Offset int }

// An Atomic is an operation on elements of one kind and size.
type Atomic struct {
	Op         reduce.Op
	Kind, Size uint8
}

func (a Atomic) number() C.number { return numberOf(reflect.Kind(a.Kind), int(a.Size)) }

// Put starts to write at most [MaxBytes]. Like every operation here without a request, it ends at a [Window.Flush].
func (w *Window) Put(src []byte, at Target) {
	check("MPI_Put", C.put(w.handle, address(src), C.int(len(src)), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// Get starts to read at most [MaxBytes].
func (w *Window) Get(dst []byte, at Target) Request {
	return requestOf("MPI_Rget", C.get(w.handle, address(dst), C.int(len(dst)), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// MoveBlocks starts to put or get evenly spaced blocks, of at most [MaxBytes] in all.
func (w *Window) MoveBlocks(put bool, local []byte, blocks, bytes, localStride, remoteStride int, at Target) {
	check("a strided MPI_Put or MPI_Get", C.move_blocks(w.handle, C._Bool(put), address(local), C.int(blocks),
		C.int(bytes), C.MPI_Aint(localStride), C.MPI_Aint(remoteStride), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// Accumulate starts to apply an operation atomically to each element.
func (w *Window) Accumulate(src []byte, a Atomic, at Target) {
	check("MPI_Accumulate", C.accumulate(w.handle, address(src),
		C.int(len(src)/int(a.Size)), a.number(), C.int(a.Op), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// GetAccumulate is [Window.Accumulate] with a request, which is complete when old has the elements' former values.
func (w *Window) GetAccumulate(old, src []byte, a Atomic, at Target) Request {
	return requestOf("MPI_Rget_accumulate", C.get_accumulate(w.handle, address(old), address(src),
		C.int(len(src)/int(a.Size)), a.number(), C.int(a.Op), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// FetchAndOp starts to apply an operation to one element, and to read its former value.
func (w *Window) FetchAndOp(old, src []byte, a Atomic, at Target) {
	check("MPI_Get_accumulate", C.fetch_and_op(w.handle, address(old), address(src),
		a.number(), C.int(a.Op), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// CompareAndSwap starts a compare-and-swap. The pair holds the expected bits, then the new ones.
func (w *Window) CompareAndSwap(old, pair []byte, at Target) {
	check("MPI_Compare_and_swap", C.compare_and_swap(w.handle, address(old), address(pair),
		numberOf(reflect.Int, len(old)), C.int(at.Rank), C.MPI_Aint(at.Offset)))
}

// Flush blocks until this rank's operations on another have taken effect there.
func (w *Window) Flush(rank int) { check("MPI_Win_flush", C.MPI_Win_flush(C.int(rank), w.handle)) }
