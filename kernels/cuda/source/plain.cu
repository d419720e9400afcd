// Products in ordinary arithmetic: for float64, for GPUs before sm_80, and where faster kernels fail their trial.
//
// A block's threads form GROUPS, each of which sums a part of the depth in 4 x 4 pieces, so that a small product still
// has many threads at work.

constexpr int SIDE = TILE_ROWS, STRIDE = SIDE + ROW_GAP, ACROSS = SIDE / 4;
constexpr int GROUPS = THREADS / (ACROSS * ACROSS), LOADS = SIDE * TILE_DEPTH / THREADS;
static_assert(TILE_COLUMNS == SIDE && SIDE * ACROSS == THREADS, "each thread finishes one quad of a square tile");
static_assert(GROUPS * SIDE <= 2 * TILE_DEPTH, "the groups' sums take the place of the operands");

// Loads are a thread's loads of an operand. Neighbouring threads read neighbouring elements.
template <bool BY_ROWS> struct Loads {
  T loaded[LOADS];

  INLINE int vectorOf(int i) const { return BY_ROWS ? (i * THREADS + threadIdx.x) / TILE_DEPTH : threadIdx.x % SIDE; }
  INLINE int depthOf(int i) const { return BY_ROWS ? threadIdx.x % TILE_DEPTH : (i * THREADS + threadIdx.x) / SIDE; }

  INLINE void start(const Operand<BY_ROWS>& operand, int first, int from, int end) {
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const int vector = first + vectorOf(i), k = from + depthOf(i);
      loaded[i] = vector < operand.n && k < end ? *operand.at(vector, k) : 0;
    }
  }

  INLINE void stage(T* tile) const {
#pragma unroll
    for (int i = 0; i < LOADS; i++) tile[depthOf(i) * STRIDE + vectorOf(i)] = loaded[i];
  }
};

template <bool LEFT, bool RIGHT, class Fetch, class Finish>
INLINE void multiply(const Operand<LEFT>& left, const Operand<RIGHT>& right, Corner corner, int from, int end,
                     Fetch fetch, Finish finish) {
  const int group = threadIdx.x / (ACROSS * ACROSS), i = threadIdx.x / ACROSS % ACROSS * 4,
            j = threadIdx.x % ACROSS * 4;
  T *lefts = shared, *rights = shared + TILE_DEPTH * STRIDE;
  Quad sums[4] = {};
  Loads<LEFT> nextLeft;
  Loads<RIGHT> nextRight;
  nextLeft.start(left, corner.i, from, end);
  nextRight.start(right, corner.j, from, end);
  for (; from < end; from += TILE_DEPTH) {
    nextLeft.stage(lefts);
    nextRight.stage(rights);
    __syncthreads();
    nextLeft.start(left, corner.i, from + TILE_DEPTH, end);
    nextRight.start(right, corner.j, from + TILE_DEPTH, end);
#pragma unroll
    for (int turn = 0; turn < TILE_DEPTH / GROUPS; turn++) {
      const int k = turn * GROUPS + group;
      const Quad p = load(lefts + k * STRIDE + i), q = load(rights + k * STRIDE + j);
#pragma unroll
      for (int n = 0; n < 16; n++) sums[n / 4].at[n % 4] += p.at[n / 4] * q.at[n % 4];
    }
    __syncthreads();
  }
#pragma unroll
  for (int n = 0; n < 4; n++) store(shared + (group * SIDE + i + n) * STRIDE + j, sums[n]);
  __syncthreads();
  const int row = threadIdx.x / ACROSS;
  Quad sum = {};
  for (int g = 0; g < GROUPS; g++) sum += load(shared + (g * SIDE + row) * STRIDE + j);
  if (corner.i + row < left.n && corner.j + j < right.n)
    finish(corner.i + row, corner.j + j, sum, fetch(corner.i + row, corner.j + j));
}
