// Runs a kernel's grid, and models the instructions by which threads work together. threads.h describes the order.
#include "grid.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "standin.h"

// transfer saves the registers that a call must keep, and goes on from another stack.
extern "C" void transfer(void** from, void* to);
asm(".text\n.hidden transfer\ntransfer:\n"
    "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; pop %rax; jmp *%rax\n");

namespace standin {

Position now;

enum State { AT_WARP_BARRIER, AT_MMA, AT_BLOCK_BARRIER, FINISHED };
constexpr int MOST_THREADS = 1024, WARP = 32, STACK = 48 << 10;

struct Coroutine {
  void* top;
  alignas(16) char stack[STACK + 304]; // the excess spreads the stacks over the cache

  void start(void (*body)()) {
    void** frame = (void**)(stack + STACK) - 8; // six registers, where to go, and room for a return address
    frame[6] = (void*)body;
    top = frame;
  }
};

// A Copy is asynchronous: it lands only when it is waited for.
struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Thread {
  State state;
  double shown;
  float *sums, factors[6];
  std::vector<Copy> copies;
  int groups;
  Coroutine coroutine;
};

struct Block {
  std::unique_ptr<Thread[]> threads;
  unsigned room = 0; // for so many
  double shown[WARP];
  Coroutine scheduler;
  void* resumeAt; // the scheduler's start, or the thread that has yielded
  Position position;
  char* memory;
  bool votes, verdict, finished;
};

static const Launch* launch;
static const void* argument;
static Block* block;
static void* gridTop;
static long wrong;

static Thread& thread() { return block->threads[now.threadIdx.x]; }

static void pause(State state) {
  thread().state = state;
  transfer(&thread().coroutine.top, block->scheduler.top);
}

bool syncBlock(bool vote) {
  block->votes |= vote;
  pause(AT_BLOCK_BARRIER);
  return block->verdict;
}

const double* exchange(unsigned mask, double value) {
  require(mask == 0xffffffffu, "a shuffle of part of a warp");
  thread().shown = wrong == 2 ? 1.5 * value : value;
  pause(AT_WARP_BARRIER);
  return block->shown;
}

void yieldBlock(unsigned seen) {
  static unsigned last, repeats;
  repeats = seen == last ? repeats + 1 : 0;
  last = seen;
  require(launch->cooperative, "a block waits for others in a launch that is not cooperative");
  require(repeats < 10000, "blocks wait for each other for ever");
  transfer(&block->resumeAt, gridTop);
}

void mma(float (&c)[4], float a0, float a1, float a2, float a3, float b0, float b1) {
  const float factors[] = {a0, a1, a2, a3, b0, b1};
  for (int i = 0; i < 6; i++)
    thread().factors[i] = std::bit_cast<float>(std::bit_cast<unsigned>(factors[i]) & 0xffffe000);
  thread().sums = c;
  pause(AT_MMA);
}

// truncated rounds towards zero, as tensor cores do their sums.
static float truncated(double sum) { return std::bit_cast<double>(std::bit_cast<uint64_t>(sum) >> 29 << 29); }

// multiply is mma.sync.m16n8k8 for TF32, with the lanes' layout of NVIDIA's PTX manual.
static void multiply(Thread* lanes) {
  double a[16][8], b[8][8];
  for (int lane = 0; lane < WARP; lane++) {
    const int g = lane / 4, t = lane % 4;
    for (int e = 0; e < 4; e++) a[g + e % 2 * 8][t + e / 2 * 4] = lanes[lane].factors[e];
    for (int e = 0; e < 2; e++) b[wrong == 1 ? g ^ 1 : g][t + e * 4] = lanes[lane].factors[4 + e];
  }
  for (int lane = 0; lane < WARP; lane++) {
    for (int e = 0; e < 4; e++) {
      double sum = lanes[lane].sums[e];
      for (int k = 0; k < 8; k++) sum += a[lane / 4 + e / 2 * 8][k] * b[lane % 4 * 2 + e % 2][k];
      lanes[lane].sums[e] = truncated(sum);
    }
  }
}

void copyAsync(void* to, const void* from, bool wanted) {
  require((uintptr_t)to % 16 == 0 && (uintptr_t)from % 16 == 0, "a misaligned asynchronous copy");
  require(to >= block->memory && (char*)to + 16 <= block->memory + launch->sharedBytes, "a copy outside shared memory");
  memset(to, 0xff, 16);
  thread().copies.push_back({to, wanted ? from : nullptr, thread().groups});
}

void endCopyGroup() { thread().groups++; }

void awaitCopies(int pending) {
  std::erase_if(thread().copies, [&](const Copy& copy) {
    if (copy.group >= thread().groups - pending) return false;
    copy.from ? memcpy(copy.to, copy.from, 16) : memset(copy.to, 0, 16);
    return true;
  });
}

// runWarp returns the state that all its threads end in.
static State runWarp(int first, bool reversed) {
  Thread* lanes = &block->threads[first];
  for (;;) {
    for (int i = 0; i < WARP; i++) {
      now.threadIdx.x = first + (reversed ? WARP - 1 - i : i);
      transfer(&block->scheduler.top, thread().coroutine.top);
    }
    for (int i = 0; i < WARP; i++) {
      require(lanes[i].state == lanes[0].state, "a warp's threads part ways at a barrier or shuffle");
      block->shown[i] = lanes[i].shown;
    }
    if (lanes[0].state == AT_MMA) multiply(lanes);
    if (lanes[0].state >= AT_BLOCK_BARRIER) return lanes[0].state;
  }
}

static void runThread() {
  launch->module->call(launch->kernel, argument);
  pause(FINISHED);
}

static void runBlock() {
  static bool flipped;
  const bool reversed = flipped = !flipped;
  const int count = launch->threads;
  for (int i = 0; i < count; i++) {
    block->threads[i].coroutine.start(runThread);
    block->threads[i].copies.clear();
  }
  for (int finished = 0; finished == 0;) {
    block->verdict = block->votes;
    block->votes = false;
    for (int i = 0; i < count; i += WARP) finished += runWarp(reversed ? count - WARP - i : i, reversed) == FINISHED;
    require(finished == 0 || finished == count / WARP, "some warps end while others wait at a barrier");
  }
  block->finished = true;
  transfer(&block->resumeAt, gridTop);
}

static void start(Block& next, Dimensions index) {
  if (next.room < launch->threads) {
    next.room = launch->threads;
    next.threads.reset(new Thread[next.room]);
  }
  memset(next.memory, 0xff, launch->sharedBytes);
  next.scheduler.start(runBlock);
  next.resumeAt = next.scheduler.top;
  next.position = {{0, 0}, index, {launch->threads, 1}, launch->grid};
  next.finished = false;
}

static void resume(Block& next) {
  block = &next;
  now = next.position;
  *launch->module->sharedMemory = next.memory;
  transfer(&gridTop, next.resumeAt);
  next.position = now;
}

void run(const Launch& l, const void* a) {
  static std::vector<std::unique_ptr<Block>> blocks;
  launch = &l;
  argument = a;
  wrong = setting("STANDIN_WRONG", 0);
  require(l.threads <= MOST_THREADS && l.threads % WARP == 0, "a size of block that is not modelled");
  const unsigned resident = l.cooperative ? l.grid.x : 1;
  while (blocks.size() < resident) blocks.emplace_back(new Block);
  for (unsigned i = 0; i < resident; i++) blocks[i]->memory = guarded(l.sharedBytes);
  for (unsigned left = l.grid.x * l.grid.y; left > 0;) {
    for (unsigned i = 0; i < resident; i++) {
      left--;
      start(*blocks[i], {left % l.grid.x, left / l.grid.x});
    }
    for (unsigned running = resident; running > 0;) {
      for (unsigned i = 0; i < resident; i++) {
        if (blocks[i]->finished) continue;
        resume(*blocks[i]);
        running -= blocks[i]->finished;
      }
    }
  }
  for (unsigned i = 0; i < resident; i++) unguard(blocks[i]->memory, l.sharedBytes);
}

} // namespace standin
