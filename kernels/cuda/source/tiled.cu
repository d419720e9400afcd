// Products on tensor cores. The operands stream through STAGES buffers of shared memory, TILE_DEPTH at a time, and the
// block's warps stand WARPS_DOWN high.

constexpr int WARPS_ACROSS = WARPS / WARPS_DOWN;
constexpr int UNITS_DOWN = TILE_ROWS / UNIT / WARPS_DOWN, UNITS_ACROSS = TILE_COLUMNS / UNIT / WARPS_ACROSS;

// A Panel is a stage's room for N vectors, which lie as they do in memory.
template <bool BY_ROWS, int N> struct Panel {
  static constexpr int WIDTH = BY_ROWS ? TILE_DEPTH : N, STRIDE = WIDTH + ROW_GAP, QUADS = N * TILE_DEPTH / 4;
  static constexpr int SIZE = (BY_ROWS ? N : TILE_DEPTH) * STRIDE;

  static INLINE void copy(float* panel, const Operand<BY_ROWS>& operand, int first, int from, int end) {
#pragma unroll
    for (int turn = 0; turn < ceiling(QUADS, THREADS); turn++) {
      const int quad = turn * THREADS + threadIdx.x, row = quad / (WIDTH / 4), column = quad % (WIDTH / 4) * 4;
      const int i = first + (BY_ROWS ? row : column), k = from + (BY_ROWS ? column : row);
      const bool wanted = i < operand.n && k < end;
      if (QUADS % THREADS == 0 || quad < QUADS)
        copyAsync(panel + row * STRIDE + column, wanted ? operand.at(i, k) : operand.data, wanted);
    }
  }

  static INLINE Factor<BY_ROWS> factor(const float* panel, int first) {
    return {panel + first * (BY_ROWS ? STRIDE : 1), STRIDE, TILE_DEPTH};
  }
};

template <bool LEFT, bool RIGHT, class Fetch, class Finish>
INLINE void multiply(const Operand<LEFT>& left, const Operand<RIGHT>& right, Corner corner, int from, int end,
                     Fetch fetch, Finish finish) {
  typedef Panel<LEFT, TILE_ROWS> Lefts;
  typedef Panel<RIGHT, TILE_COLUMNS> Rights;
  const auto stage = [&](int turn) { return shared + turn % STAGES * (Lefts::SIZE + Rights::SIZE); };
  const int turns = ceiling(end - from, TILE_DEPTH);
  const auto copy = [&](int turn) {
    if (turn < turns) {
      Lefts::copy(stage(turn), left, corner.i, from + turn * TILE_DEPTH, end);
      Rights::copy(stage(turn) + Lefts::SIZE, right, corner.j, from + turn * TILE_DEPTH, end);
    }
    endCopyGroup();
  };
  const int top = warp() / WARPS_ACROSS * UNITS_DOWN * UNIT, side = warp() % WARPS_ACROSS * UNITS_ACROSS * UNIT;
  Unit units[UNITS_DOWN][UNITS_ACROSS] = {};
  for (int turn = 0; turn < STAGES - 1; turn++) copy(turn);
#pragma unroll 1
  for (int turn = 0; turn < turns; turn++) {
    awaitCopies<STAGES - 2>();
    __syncthreads();
    copy(turn + STAGES - 1);
    product<TILE_DEPTH>(units, Lefts::factor(stage(turn), top), Rights::factor(stage(turn) + Lefts::SIZE, side));
  }

  // The sums pass through shared memory, so that the epilogue reads and writes whole rows.
  constexpr int STRIDE = TILE_COLUMNS + ROW_GAP;
  __syncthreads();
#pragma unroll
  for (int n = 0; n < UNITS_DOWN * UNITS_ACROSS * 2; n++) {
    const int i = n / 2 / UNITS_ACROSS, j = n / 2 % UNITS_ACROSS;
    store(shared + (top + UNIT * i + unitRow() + n % 2) * STRIDE + side + UNIT * j + unitColumn(),
          units[i][j].row[n % 2]);
  }
  constexpr int ACROSS = TILE_COLUMNS / 4, DOWN = THREADS / ACROSS, QUADS = TILE_ROWS / DOWN;
  const int row = threadIdx.x / ACROSS, column = threadIdx.x % ACROSS * 4, i = corner.i + row, j = corner.j + column;
  const int rowsLeft = j < right.n ? left.n - i : 0;
  decltype(fetch(0, 0)) fetched[QUADS] = {};
#pragma unroll
  for (int n = 0; n < QUADS; n++)
    if (n * DOWN < rowsLeft) fetched[n] = fetch(i + n * DOWN, j);
  __syncthreads();
#pragma unroll
  for (int n = 0; n < QUADS; n++)
    if (n * DOWN < rowsLeft) finish(i + n * DOWN, j, load(shared + (row + n * DOWN) * STRIDE + column), fetched[n]);
}
