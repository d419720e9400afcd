// Package library stands for a C library that takes a communicator.
package library

/*
#cgo amd64 CFLAGS: -I/usr/lib/x86_64-linux-gnu/openmpi/include
#cgo arm64 CFLAGS: -I/usr/lib/aarch64-linux-gnu/openmpi/include
#cgo amd64 LDFLAGS: -L/usr/lib/x86_64-linux-gnu/openmpi/lib
#cgo arm64 LDFLAGS: -L/usr/lib/aarch64-linux-gnu/openmpi/lib
#cgo LDFLAGS: -lmpi
#include <mpi.h>

static int sum_up_to(int handle, int value) {
  int sum;
  MPI_Scan(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_Comm_f2c(handle));
  return sum;
}
*/
import "C"

// SumUpTo returns the sum of the values of a communicator's ranks up to the caller, and its own.
func SumUpTo(communicator, value int) int { return int(C.sum_up_to(C.int(communicator), C.int(value))) }
