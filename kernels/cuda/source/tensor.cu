// A warp's products on tensor cores, in units of 16 x 16.
//
// Tensor cores cut their factors to TF32, which has 11 bits. If EXACT, a factor is split into such a part and the
// rest, and three products of such parts come close to float32. The cores also truncate their sums, so each call starts
// from zero and its result is added in ordinary arithmetic.
//
// With g = lane / 4 and t = lane % 4, a lane reads vectors 2g and 2g + 1 of a factor at depths 2t and 2t + 1. That is
// not the instruction's own numbering, but the sums are the same. Every load is then a pair, either way round, and in
// rows that are ROW_GAP longer than a multiple of 16 no two lanes meet in a bank of shared memory.

// A Unit is a lane's part of 16 x 16 sums: rows 2g and 2g + 1, from column 4t on.
struct Unit {
  Quad row[2];
};

INLINE int unitRow() { return lane() / 4 * 2; }
INLINE int unitColumn() { return lane() % 4 * 4; }

struct alignas(8) Pair {
  float at[2];
};

// A Fragment is a lane's values of 16 vectors at 8 depths, indexed in that order.
struct Fragment {
  float at[2][2];
};

// A Factor is vectors, which are rows of a matrix if BY_ROWS, and else its columns. From `depth` on, they read as zero.
template <bool BY_ROWS> struct Factor {
  static constexpr bool IS_LOADED = false; // into registers
  const float* data;
  int stride, depth;

  INLINE Fragment fragment(int vector, int k) const {
    if (k >= depth) return {};
    const auto offset = [&](int i, int j) { return BY_ROWS ? i * stride + j : j * stride + i; };
    const float* first = data + offset(unitRow(), lane() % 4 * 2) + offset(vector, k);
    const Pair p = *(const Pair*)first, q = *(const Pair*)(first + stride);
    if (BY_ROWS) return {{{p.at[0], p.at[1]}, {q.at[0], q.at[1]}}};
    return {{{p.at[0], q.at[0]}, {p.at[1], q.at[1]}}};
  }
};

// A Split's high part is what the cores take of it. Both ways of splitting keep NaN as NaN.
struct Split {
  Fragment high, low;

  // cut leaves the high part to the cores.
  INLINE void cut(const Fragment& whole) {
    high = whole;
#pragma unroll
    for (int e = 0; e < 4; e++) {
      const float x = whole.at[e / 2][e % 2];
      low.at[e / 2][e % 2] = x - __uint_as_float(__float_as_uint(x) & 0xffffe000);
    }
  }

  // round is Veltkamp's method, and takes one more instruction. With one factor split so, the product of the low
  // parts, which is left out, has no bias.
  INLINE void round(const Fragment& whole) {
#pragma unroll
    for (int e = 0; e < 4; e++) {
      const float x = whole.at[e / 2][e % 2], rounded = fmaf(-8192.f, x, __fmul_rn(8193.f, x));
      high.at[e / 2][e % 2] = rounded;
      low.at[e / 2][e % 2] = x - rounded;
    }
  }
};

// An Accumulator is a unit as the instruction holds it: the even columns, and then the odd ones.
struct Accumulator {
  float at[2][4];

  INLINE void add(const Fragment& p, const Fragment& q) {
#pragma unroll
    for (int odd = 0; odd < 2; odd++)
      mma(at[odd], p.at[0][0], p.at[1][0], p.at[0][1], p.at[1][1], q.at[odd][0], q.at[odd][1]);
  }

  INLINE float operator()(int row, int column) const { return at[column % 2][2 * row + column / 2]; }
};

// product adds to DOWN x ACROSS units the sums over k below DEPTH of left[i][k] right[j][k].
// If there are columnSums, it adds to them the lane's part of the sums over k of the first 16 right[j][k].
template <int DEPTH, int DOWN, int ACROSS, class Left, class Right>
INLINE void product(Unit (&units)[DOWN][ACROSS], const Left& left, const Right& right, Pair* columnSums = nullptr) {
  // With few units, the small terms have sums of their own, so that an instruction does not wait for the last.
  constexpr int CHAINS = EXACT && DOWN * ACROSS <= 2 ? 2 : 1;
  Accumulator sums[CHAINS][DOWN][ACROSS] = {};
  // A longer stretch of code would have the compiler load so far ahead that registers spill.
  constexpr int STRETCH = Left::IS_LOADED ? DEPTH / 8 : 4;
#pragma unroll STRETCH
  for (int k = 0; k < DEPTH; k += 8) {
    Split lefts[DOWN], rights[ACROSS];
#pragma unroll
    for (int i = 0; i < DOWN; i++) lefts[i].cut(left.fragment(UNIT * i, k));
#pragma unroll
    for (int j = 0; j < ACROSS; j++) {
      const Fragment whole = right.fragment(UNIT * j, k);
      if (EXACT) rights[j].round(whole);
      else rights[j].cut(whole);
#pragma unroll
      for (int e = 0; e < 2 && columnSums && j == 0; e++) columnSums->at[e] += whole.at[e][0] + whole.at[e][1];
    }
#pragma unroll
    for (int term = 0; term < (EXACT ? 3 : 1); term++) {
#pragma unroll
      for (int n = 0; n < DOWN * ACROSS; n++) {
        const Split &p = lefts[n / ACROSS], &q = rights[n % ACROSS];
        const bool isMain = term == (EXACT ? 1 : 0);
        sums[isMain ? 0 : CHAINS - 1][n / ACROSS][n % ACROSS].add(!isMain && term == 0 ? p.low : p.high,
                                                                  term == 2 ? q.low : q.high);
      }
    }
  }
#pragma unroll
  for (int n = 0; n < DOWN * ACROSS * 8; n++) {
    const int i = n / 8 / ACROSS, j = n / 8 % ACROSS, row = n / 4 % 2, column = n % 4;
    const float sum = sums[0][i][j](row, column);
    units[i][j].row[row].at[column] += CHAINS == 2 ? sum + sums[CHAINS - 1][i][j](row, column) : sum;
  }
}

// totalOf adds up the lanes' column sums. Every eighth lane then has those from column lane / 2 on.
INLINE Quad totalOf(const Pair& columnSums) {
  const float even = sumAcross<4>(columnSums.at[0]), odd = sumAcross<4>(columnSums.at[1]);
  return {{even, odd, __shfl_xor_sync(ALL_LANES, even, 4), __shfl_xor_sync(ALL_LANES, odd, 4)}};
}
