// Included before the kernels' source, to run it on a CPU. Blocks run one after another.
// A block's threads are coroutines, and a warp runs as far as it can before the next one
// starts, in an order that flips from block to block. So a missing barrier gives wrong numbers.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>

using std::erf, std::exp, std::fabs, std::log, std::log1p, std::max, std::min, std::rint, std::sqrt, std::tanh;

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes)
#define shared (*sharedMemory) // turns the array's declaration into a pointer's

struct Dimensions {
  unsigned x, y;
};
static Dimensions threadIdx, blockIdx, gridDim;

namespace standin {

enum State { RUNNABLE, AT_WARP_BARRIER, AT_BLOCK_BARRIER, FINISHED };
constexpr int MOST_THREADS = 1024, WARP = 32, STACK = 32 << 10;

static struct {
  void* top;
  State state;
  double shown;
} threads[MOST_THREADS];
alignas(16) static char stacks[MOST_THREADS][STACK + 320]; // the excess spreads them over the cache
static void* schedulerTop;
static void (*kernel)(const void*);
static const void* argument;

// transfer saves the registers that a call must keep, and goes on from another stack.
extern "C" void transfer(void** from, void* to);
asm(".text\n.hidden transfer\ntransfer:\n"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; pop %rax; jmp *%rax\n");

static void pause(State state) {
  threads[threadIdx.x].state = state;
  transfer(&threads[threadIdx.x].top, schedulerTop);
}

static void begin() {
  kernel(argument);
  pause(FINISHED);
}

[[noreturn]] static void fault(const char* what) {
  fprintf(stderr, "CUDA stand-in: %s in block %u\n", what, blockIdx.x);
  abort();
}

// runWarp returns the state that all its threads end in.
static State runWarp(int first, bool reversed) {
  for (;;) {
    for (int i = 0; i < WARP; i++) {
      threadIdx.x = first + (reversed ? WARP - 1 - i : i);
      transfer(&schedulerTop, threads[threadIdx.x].top);
    }
    const State state = threads[first].state;
    for (int i = 1; i < WARP; i++)
      if (threads[first + i].state != state) fault("a warp's threads part ways at a barrier or shuffle");
    if (state != AT_WARP_BARRIER) return state;
  }
}

static void runBlock(int count) {
  static bool reversed;
  reversed = !reversed;
  for (int i = 0; i < count; i++) {
    void** top = (void**)(stacks[i] + STACK) - 8; // six registers, where to go, and room for a return address
    top[6] = (void*)begin, threads[i].top = top;
  }
  for (int finished = 0; finished == 0;) {
    for (int i = 0; i < count; i += WARP) finished += runWarp(reversed ? count - WARP - i : i, reversed) == FINISHED;
    if (finished > 0 && finished < count / WARP) fault("some warps end while others wait at a barrier");
  }
}

} // namespace standin

static void __syncthreads() { standin::pause(standin::AT_BLOCK_BARRIER); }
static void __syncwarp() { standin::pause(standin::AT_WARP_BARRIER); }

template <class Value> Value __shfl_xor_sync(unsigned mask, Value x, int distance) {
  if (mask != 0xffffffffu) standin::fault("a shuffle of part of a warp");
  standin::threads[threadIdx.x].shown = x;
  __syncwarp();
  x = standin::threads[threadIdx.x ^ distance].shown;
  __syncwarp();
  return x;
}

// GRID goes after the source, where the kernels' types are known.
#define GRID                                                                                                       \
  T(*sharedMemory)[];                                                                                              \
  extern "C" const size_t argumentBytes = sizeof(Argument);                                                        \
  extern "C" void runGrid(void* function, const void* argument, unsigned x, unsigned y, unsigned count, void* memory, size_t bytes) { \
    static void (*current)(Argument);                                                                              \
    current = (void (*)(Argument))function, sharedMemory = (T(*)[])memory, gridDim = {x, y};                       \
    standin::argument = argument, standin::kernel = [](const void* a) { current(*(const Argument*)a); };           \
    for (blockIdx.y = y; blockIdx.y-- > 0;)                                                                        \
      for (blockIdx.x = x; blockIdx.x-- > 0;) memset(memory, 0xff, bytes), standin::runBlock(count);               \
  }
