// Included before the kernels' source, to run it on a CPU. A block's threads are coroutines, and a warp runs as far as
// it can before the next one starts, in an order that flips from block to block. So a missing barrier gives wrong
// numbers. Blocks run one after another; those of a cooperative launch take turns whenever one waits for the others.
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "grid.h"

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#define shared (*sharedMemory) // turns the array's declaration into a pointer's

// These stand for <cmath>, which would take longer to compile than most kernels do.
#define FUNCTION(name)                                        \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
FUNCTION(erf) FUNCTION(exp) FUNCTION(fabs) FUNCTION(log) FUNCTION(log1p) FUNCTION(rint) FUNCTION(sqrt) FUNCTION(tanh)
template <class Number> Number min(Number a, Number b) { return b < a ? b : a; }
template <class Number> Number max(Number a, Number b) { return a < b ? b : a; }
inline double pow(double x, double y) { return __builtin_pow(x, y); }
inline float fmaf(float a, float b, float c) { return (double)a * b + c; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __ffs(unsigned x) { return __builtin_ffs(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline void __threadfence() {}

template <class Word> Word atomicAdd(Word* word, Word value) {
  *word += value;
  return *word - value;
}

inline unsigned packBF16(float first, float second) {
  const auto half = [](float x) {
    const unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return half(first) | half(second) << 16;
}

inline int atomicExch(int* word, int value) {
  const int old = *word;
  *word = value;
  return old;
}

#define threadIdx (standin::now.threadIdx)
#define blockIdx (standin::now.blockIdx)
#define blockDim (standin::now.blockDim)
#define gridDim (standin::now.gridDim)

using standin::copyAsync, standin::endCopyGroup, standin::mma;

inline void __syncthreads() { standin::syncBlock(false); }
inline bool __syncthreads_or(bool vote) { return standin::syncBlock(vote); }
inline void __syncwarp() { standin::exchange(0xffffffffu, 0); }
template <int PENDING> void awaitCopies() { standin::awaitCopies(PENDING); }
inline void arrive(unsigned* counter) { ++*counter; }

inline unsigned arrivals(const unsigned* counter) {
  standin::yieldBlock(*counter);
  return *counter;
}

template <class Value> Value __shfl_xor_sync(unsigned mask, Value x, int distance) {
  return standin::exchange(mask, x)[threadIdx.x % 32 ^ distance];
}

template <class Value> Value __shfl_up_sync(unsigned mask, Value x, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return standin::exchange(mask, x)[lane >= distance ? lane - distance : lane];
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const double* votes = standin::exchange(mask, vote);
  unsigned all = 0;
  for (int lane = 0; lane < 32; lane++) all |= (unsigned)votes[lane] << lane;
  return all;
}

// MODULE goes after the source, where the kernels' types are known.
#define MODULE                                                \
  T(*sharedMemory)[];                                         \
  extern "C" const standin::Module module = {                 \
      sizeof(Argument), (void**)&sharedMemory,                \
      [](void* kernel, const void* argument) { ((void (*)(Argument))kernel)(*(const Argument*)argument); }};
