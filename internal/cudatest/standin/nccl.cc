// NCCL's workers meet in a file, which the first of them makes. It has a window for each to show a part of its values
// in.
#include "standin.h"

#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

constexpr size_t WINDOW = 1 << 12, MOST_WORKERS = 16;

struct Meeting {
  std::atomic<long> arrivals;
  double windows[MOST_WORKERS][WINDOW];
};

struct ncclComm {
  Meeting* meeting;
  int count, own;
  long expected = 0;

  void wait() {
    expected += count;
    for (meeting->arrivals++; meeting->arrivals < expected;) usleep(50);
  }

  template <class T> void allreduce(const T* from, T* to, size_t n) {
    requireOnDevice(from, n * sizeof(T));
    requireOnDevice(to, n * sizeof(T));
    for (size_t first = 0; first < n; first += WINDOW) {
      const size_t length = std::min(WINDOW, n - first);
      std::copy_n(from + first, length, meeting->windows[own]);
      wait();
      for (size_t i = 0; i < length; i++) {
        T sum = 0;
        for (int worker = 0; worker < count; worker++) sum += (T)meeting->windows[worker][i];
        to[first + i] = sum;
      }
      wait();
    }
  }
};

const char* ncclGetErrorString(ncclResult_t) { return "a failure of the stand-in"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const int file = memfd_create("nccl", 0);
  snprintf(id->internal, sizeof id->internal, "/proc/%d/fd/%d", getpid(), file);
  return ftruncate(file, sizeof(Meeting)) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int count, ncclUniqueId id, int own) {
  size_t free, total;
  if (cuMemGetInfo(&free, &total)) return ncclUnhandledCudaError; // the thread has no context
  void* meeting = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, open(id.internal, O_RDWR), 0);
  if (meeting == MAP_FAILED || own >= count || count > (int)MOST_WORKERS) return ncclInvalidArgument;
  *communicator = new ncclComm{(Meeting*)meeting, count, own};
  (*communicator)->wait();
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t n, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  if (op != ncclSum || (type != ncclFloat32 && type != ncclFloat64)) return ncclInvalidArgument;
  const CUresult queued = enqueueKernel(stream, [=] {
    if (type == ncclFloat32) communicator->allreduce((const float*)from, (float*)to, n);
    if (type == ncclFloat64) communicator->allreduce((const double*)from, (double*)to, n);
  });
  return queued ? ncclUnhandledCudaError : ncclSuccess;
}
