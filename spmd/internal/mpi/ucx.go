package mpi

/*
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

static void set_ucx_option(const char *name, const char *value) {
  int (*set)(const char *, const char *) = dlsym(RTLD_DEFAULT, "ucs_global_opts_set_value");
  if (set) set(name, value);
}
*/
import "C"

import "unsafe"

// SetUCXOption sets a global option of UCX, if MPI is linked with it.
// Such a UCX has read its global options from the environment before any Go code runs.
func SetUCXOption(name, value string) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	cValue := C.CString(value)
	defer C.free(unsafe.Pointer(cValue))
	C.set_ucx_option(cName, cValue)
}
