// Package mpi is a thin layer over the MPI calls that gompi lacks.
//
// A call that fails panics with an [Error], unless it returns one. The caller of
// a non-blocking operation keeps its buffers pinned until it completes.
package mpi

/*
// These are gompi's defaults too. CGO_CFLAGS and CGO_LDFLAGS come first, and choose another MPI.
#cgo amd64 CFLAGS: -I/usr/lib/x86_64-linux-gnu/openmpi/include
#cgo amd64 LDFLAGS: -L/usr/lib/x86_64-linux-gnu/openmpi/lib
#cgo arm64 CFLAGS: -I/usr/lib/aarch64-linux-gnu/openmpi/include
#cgo arm64 LDFLAGS: -L/usr/lib/aarch64-linux-gnu/openmpi/lib
#cgo LDFLAGS: -lmpi -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include "shim.h"

// Open MPI 5 aborts a rank whose peer's socket closes. If the peer was killed,
// that abort must come later than the launcher's report, which names the peer.
static void delay_aborts(int seconds) {
#if OMPI_MAJOR_VERSION >= 5
  int *delay = dlsym(RTLD_DEFAULT, "opal_abort_delay");
  if (delay && !getenv("OMPI_MCA_opal_abort_delay")) *delay = seconds;
#endif
}

// start initialises MPI and puts back the signal handlers that Go relies on.
static int start(void) {
  static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGURG};
  enum { count = sizeof signals / sizeof *signals };
  struct sigaction saved[count];
  for (int i = 0; i < count; i++) sigaction(signals[i], NULL, &saved[i]);
  int provided, code = MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  for (int i = 0; i < count; i++) sigaction(signals[i], &saved[i], NULL);
  delay_aborts(10);
  return code;
}

int convoy_finalize(void);

static int dup_world(MPI_Comm *out) {
  int code = MPI_Comm_dup(MPI_COMM_WORLD, out);
  return code ? code : MPI_Comm_set_errhandler(*out, MPI_ERRORS_RETURN);
}
static int dup_for_library(MPI_Comm c, MPI_Comm *out) {
  int code = MPI_Comm_dup(c, out);
  return code ? code : MPI_Comm_set_errhandler(*out, MPI_ERRORS_ARE_FATAL);
}
static int split_host(MPI_Comm c, MPI_Comm *out) {
  return MPI_Comm_split_type(c, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, out);
}
static int fortran_handle(MPI_Comm c) { return MPI_Comm_c2f(c); }
static int largest_tag(void) {
  int *tag, found;
  return MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag, &found) || !found ? 32767 : *tag;
}
static int abort_world(int status) { return delay_aborts(0), MPI_Abort(MPI_COMM_WORLD, status); }
*/
import "C"

import (
	"errors"
	"reflect"
	"strings"
	"unsafe"
)

// An Error is a failed MPI call.
type Error struct{ Call, Text string }

func (e Error) Error() string { return e.Call + ": " + e.Text }

func errorOf(name string, code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var length, class C.int
	C.MPI_Error_class(code, &class)
	C.MPI_Error_string(class, &text[0], &length)
	return Error{name, C.GoString(&text[0])}
}

func check(name string, code C.int) {
	if code != C.MPI_SUCCESS {
		panic(errorOf(name, code))
	}
}

// Version returns the first line of the library's description of itself. MPI need not be running.
func Version() string {
	var text [C.MPI_MAX_LIBRARY_VERSION_STRING]C.char
	var length C.int
	C.MPI_Get_library_version(&text[0], &length)
	line, _, _ := strings.Cut(C.GoString(&text[0]), "\n")
	line, _, _ = strings.Cut(line, ",")
	return strings.Join(strings.Fields(line), " ")
}

// Start initialises MPI unless the program already has, and reports whether it did.
func Start() (started bool, err error) {
	var finished C.int
	C.MPI_Finalized(&finished)
	switch {
	case finished != 0:
		return false, errors.New("MPI has been stopped, and cannot start twice in one process")
	case Running():
		return false, nil
	}
	return true, errorOf("MPI_Init_thread", C.start())
}

// Running reports whether MPI has been initialised.
func Running() bool {
	var running C.int
	C.MPI_Initialized(&running)
	return running != 0
}

// Stop finalises MPI.
func Stop() { check("MPI_Finalize", C.convoy_finalize()) }

// Abort ends every rank.
func Abort(status int) { C.abort_world(C.int(status)) }

// A Comm is a communicator.
type Comm struct {
	handle     C.MPI_Comm
	Rank, Size int
}

func newComm(name string, create func(*C.MPI_Comm) C.int) *Comm {
	var handle C.MPI_Comm
	var rank, size C.int
	check(name, create(&handle))
	C.MPI_Comm_rank(handle, &rank)
	C.MPI_Comm_size(handle, &size)
	return &Comm{handle, int(rank), int(size)}
}

// NewWorld returns a private copy of MPI_COMM_WORLD.
func NewWorld() *Comm {
	return newComm("MPI_Comm_dup", func(out *C.MPI_Comm) C.int { return C.dup_world(out) })
}

// DupForLibrary returns a copy of the communicator on which errors are fatal, as C code expects.
func (c *Comm) DupForLibrary() *Comm {
	return newComm("MPI_Comm_dup", func(out *C.MPI_Comm) C.int { return C.dup_for_library(c.handle, out) })
}

// FortranHandle returns the integer that stands for the communicator in any language.
func (c *Comm) FortranHandle() int { return int(C.fortran_handle(c.handle)) }

// LargestTag returns the largest tag that a message may have.
func LargestTag() int { return int(C.largest_tag()) }

// Split groups ranks by a colour, which is not negative, and orders them by key.
func (c *Comm) Split(colour, key int) *Comm {
	return newComm("MPI_Comm_split", func(out *C.MPI_Comm) C.int {
		return C.MPI_Comm_split(c.handle, C.int(colour), C.int(key), out)
	})
}

// SplitByHost groups the ranks that can share memory.
func (c *Comm) SplitByHost() *Comm {
	return newComm("MPI_Comm_split_type", func(out *C.MPI_Comm) C.int { return C.split_host(c.handle, out) })
}

// Free releases the communicator.
func (c *Comm) Free() { check("MPI_Comm_free", C.MPI_Comm_free(&c.handle)) }

// address is typed, so that cgo does not search the object around b for pointers.
func address(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

func numberOf(kind reflect.Kind, size int) C.number {
	switch {
	case kind >= reflect.Complex64:
		return C.number{'c', C.char(size)}
	case kind >= reflect.Float32:
		return C.number{'f', C.char(size)}
	case kind >= reflect.Uint:
		return C.number{'u', C.char(size)}
	}
	return C.number{'i', C.char(size)}
}
