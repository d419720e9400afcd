// A stand-in for NVIDIA's driver, NVRTC and cuBLAS, for tests. It runs kernels on the CPU, and gives no timings.
// The environment shapes it:
//   STANDIN_GPUS=N         how many there are (default 2)
//   STANDIN_BROKEN=1       the driver does not start
//   STANDIN_MEMORY=BYTES   of a GPU (default 1 GiB)
//   STANDIN_REFUSE=N       a context's Nth allocation finds no memory
//   STANDIN_FAULT=N        its Nth kernel faults
//   STANDIN_EAGER=N        its Nth stream runs work at once. All others put theirs off until something needs it
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

inline long setting(const char* name, long usual) {
  const char* text = getenv(name);
  return text && *text ? atol(text) : usual;
}

// require stops the process at a mistake that a real GPU might not report.
inline void require(bool ok, const char* what) {
  if (ok) return;
  fprintf(stderr, "CUDA stand-in: %s\n", what);
  abort();
}

CUresult enqueue(CUstream stream, std::function<void()> work);
void requireOnDevice(const void* start, size_t bytes);
