// Matrix products that are too small to fill the GPU, with their epilogues fused.
//
// A block computes a SIDE x SIDE tile. Its threads form GROUPS, each of which sums a part of
// the depth in 4 x 4 pieces, so that a small product still has many threads at work.

constexpr int PIECE = 4, ACROSS = SIDE / PIECE, GROUPS = THREADS / (ACROSS * ACROSS), LOADS = SIDE * DEPTH / THREADS;

// An Operand is n vectors, which are rows of a matrix if byRows, and else its columns.
template <bool byRows> struct Operand {
  const T* data;
  int stride, n;
  T loaded[LOADS];

  // A thread's loads are placed so that neighbouring threads read neighbouring elements.
  INLINE int vectorOf(int load) const { return byRows ? (load * THREADS + threadIdx.x) / DEPTH : threadIdx.x % SIDE; }
  INLINE int depthOf(int load) const { return byRows ? threadIdx.x % DEPTH : (load * THREADS + threadIdx.x) / SIDE; }

  INLINE void fetch(int first, int from, int end) {
#pragma unroll
    for (int load = 0; load < LOADS; load++) {
      const Index i = first + vectorOf(load), k = from + depthOf(load);
      loaded[load] = i < n && k < end ? data[byRows ? i * stride + k : k * stride + i] : 0;
    }
  }

  INLINE void stage(T* tile) const {
#pragma unroll
    for (int load = 0; load < LOADS; load++) tile[depthOf(load) * STRIDE + vectorOf(load)] = loaded[load];
  }
};

struct __align__(16) Piece {
  T at[PIECE];
};

// multiply calls finish(i, j, sum over k in [from, end) of left[i][k] right[j][k]) for one tile.
template <class Left, class Right, class Finish> INLINE void multiply(Left left, Right right, int tile, int from, int end, Finish finish) {
  const int across = (right.n + SIDE - 1) / SIDE, firstI = tile / across * SIDE, firstJ = tile % across * SIDE;
  const int group = threadIdx.x / (ACROSS * ACROSS), i = threadIdx.x / ACROSS % ACROSS * PIECE, j = threadIdx.x % ACROSS * PIECE;
  T *lefts = shared, *rights = shared + DEPTH * STRIDE, sums[PIECE][PIECE] = {};
  left.fetch(firstI, from, end), right.fetch(firstJ, from, end);
  for (; from < end; from += DEPTH) {
    left.stage(lefts), right.stage(rights);
    __syncthreads();
    left.fetch(firstI, from + DEPTH, end), right.fetch(firstJ, from + DEPTH, end); // arrives during the sums
#pragma unroll
    for (int k = 0; k < DEPTH / GROUPS; k++) {
      const Piece p = *(const Piece*)&lefts[(k * GROUPS + group) * STRIDE + i], q = *(const Piece*)&rights[(k * GROUPS + group) * STRIDE + j];
#pragma unroll
      for (int n = 0; n < PIECE * PIECE; n++) sums[n / PIECE][n % PIECE] += p.at[n / PIECE] * q.at[n % PIECE];
    }
    __syncthreads();
  }
  static_assert(GROUPS * SIDE <= 2 * DEPTH, "the groups' sums take the place of the operands");
#pragma unroll
  for (int n = 0; n < PIECE * PIECE; n++) shared[(group * SIDE + i + n / PIECE) * STRIDE + j + n % PIECE] = sums[n / PIECE][n % PIECE];
  __syncthreads();
  for (int n = threadIdx.x; n < SIDE * SIDE; n += THREADS) {
    T sum = 0;
    for (int g = 0; g < GROUPS; g++) sum += shared[(g * SIDE + n / SIDE) * STRIDE + n % SIDE];
    if (firstI + n / SIDE < left.n && firstJ + n % SIDE < right.n) finish((Index)firstI + n / SIDE, firstJ + n % SIDE, sum);
  }
}

INLINE int tilesOf(int rows, int columns) { return (rows + SIDE - 1) / SIDE * ((columns + SIDE - 1) / SIDE); }

// forward is output = activation([input, 1] W). Here and in backward, the grid's second dimension is the variants.
KERNEL(forward) {
  const Layer layer = a.layers[a.first];
  const Variant v(a, layer, blockIdx.y);
  if (blockIdx.x >= tilesOf(v.rows, layer.out)) return;
  multiply(Operand<true>{layer.input + v.first * layer.depth, layer.depth, v.rows}, Operand<false>{a.read + v.offset, layer.columns, layer.out},
           blockIdx.x, 0, layer.in + 1, [&](Index row, int unit, T z) { finishForward(a, layer, a.first < a.count - 1, v.first + row, unit, z); });
}

// backward is delta = (delta' W'ᵀ) ⊙ slope, where ' marks the next layer.
KERNEL(backward) {
  const Layer layer = a.layers[a.first], next = a.layers[a.first + 1];
  const Variant v(a, next, blockIdx.y);
  if (blockIdx.x >= tilesOf(v.rows, layer.out)) return;
  multiply(Operand<true>{next.delta + v.first * next.columns, next.columns, v.rows}, Operand<true>{a.read + v.offset, next.columns, next.in},
           blockIdx.x, 0, next.out, [&](Index row, int unit, T sum) { finishBackward(layer, (v.first + row) * layer.columns + unit, sum); });
}

// gradient is [input, 1]ᵀ delta for the layers from first to end, whose tiles follow each other.
// The grid's second dimension splits the rows.
KERNEL(gradient) {
  int tile = blockIdx.x;
  for (int l = a.first; l < a.end; l++) {
    const Layer layer = a.learning[l];
    const int inputs = layer.in + 1 - layer.unbiased, tiles = layer.frozen ? 0 : tilesOf(inputs, layer.out);
    if (tile < tiles * layer.variants) {
      const Variant v(a, layer, tile / tiles);
      T* gradient = a.gradient + blockIdx.y * a.size + v.offset;
      multiply(Operand<false>{layer.input, layer.depth, inputs}, Operand<false>{layer.delta, layer.columns, layer.out}, tile % tiles,
               v.first + (Index)v.rows * blockIdx.y / a.splits, v.first + (Index)v.rows * (blockIdx.y + 1) / a.splits,
               [&](Index input, int unit, T sum) { gradient[input * layer.columns + unit] = sum; });
      return;
    }
    tile -= tiles * layer.variants;
  }
}

// view makes a layer's weights as a pass reads them: with any shared variant, and the adapter that end names, and on its grid.
KERNEL(view) {
  const Layer layer = a.layers[a.first], down = a.learning[max(a.end, 0)], up = a.learning[a.end + 1];
  const Index each = (Index)layer.depth * layer.columns, chosen = (layer.variants - layer.sharedVariant) * each;
  eachIndex(chosen, [&](Index i) {
    const Index row = i / layer.columns % layer.depth, column = i % layer.columns;
    T w = a.base[layer.offset + i] + (layer.sharedVariant ? a.base[layer.offset + chosen + i % each] : 0);
    for (int k = 0; a.end >= 0 && k < up.in; k++) w += a.w[down.offset + row * down.columns + k] * a.w[up.offset + (Index)k * up.columns + column];
    a.read[layer.offset + i] = rounded(layer, w, row == layer.in);
  });
}
