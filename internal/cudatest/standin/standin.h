// A stand-in for NVIDIA's driver, NVRTC, cuBLASLt and NCCL, for tests. It runs kernels on the CPU, and gives no
// timings. The environment shapes it:
//   STANDIN_GPUS=N         how many there are (default 2)
//   STANDIN_ARCH=N         their model, such as 86, which decides their shared memory (default 90)
//   STANDIN_PROCESSORS=N   in each (default 3)
//   STANDIN_MEMORY=BYTES   of each (default 1 GiB)
//   STANDIN_BROKEN=1       the driver does not start
//   STANDIN_REFUSE=N       a context's Nth allocation finds no memory
//   STANDIN_FAULT=N        its Nth kernel faults
//   STANDIN_EAGER=N        its Nth stream runs work at once. All others put theirs off until something needs it
//   STANDIN_WRONG=N        1: tensor cores give wrong results. 2: so do shuffles, which all kernels need
//   STANDIN_NO_IPC=1       processes cannot open each other's memory
//   STANDIN_NO_BLAS=1      cuBLAS does not start
//   STANDIN_NO_EPILOGUE=1  cuBLAS has no kernel with an epilogue
//   STANDIN_COUNTS=FILE    gets a line when a context ends: its launches, and its bytes to and from the host
//   STANDIN_DRY=1          kernels and products are counted, and not run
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

// An Image starts what NVRTC makes. A shared object of this size follows.
struct Image {
  size_t size;
  int arch;
  bool portable;
};

CUresult enqueue(CUstream stream, std::function<void()> work);
// enqueueKernel is enqueue for work that counts as a launch.
CUresult enqueueKernel(CUstream stream, std::function<void()> work);
void requireOnDevice(const void* start, size_t bytes);

// A guarded block ends at a page that cannot be touched, and follows a margin that must stay as it is. It reads as NaN.
char* guarded(size_t bytes);
void unguard(char* block, size_t bytes);
