// What kernels that are compiled for the CPU share with grid.cc, which runs them.
#include <stddef.h>

namespace standin {

struct Dimensions {
  unsigned x, y;
};

struct Position {
  Dimensions threadIdx, blockIdx, blockDim, gridDim;
};
extern Position now;

struct Module {
  size_t argumentBytes;
  void** sharedMemory;
  void (*call)(void* kernel, const void* argument);
};

struct Launch {
  const Module* module;
  void* kernel;
  Dimensions grid;
  unsigned threads, sharedBytes;
  bool cooperative;
};

void run(const Launch& launch, const void* argument);

// syncBlock returns whether any thread has voted yes.
bool syncBlock(bool vote);
// exchange returns the values of the warp's lanes.
const double* exchange(unsigned mask, double value);
// yieldBlock lets the other blocks run, for one that has seen this value of a counter.
void yieldBlock(unsigned seen);
void mma(float (&c)[4], float a0, float a1, float a2, float a3, float b0, float b1);
void copyAsync(void* to, const void* from, bool wanted);
void endCopyGroup();
void awaitCopies(int pending);

} // namespace standin
