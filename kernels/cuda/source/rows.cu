// Kernels that work row by row: gathering a batch, the epilogues that cuBLAS lacks, the biases' gradients, and the loss.

INLINE T scaled(const Table& table, const void* bytes, Index row, int column) {
  const Index i = row * table.stride + column;
  const double x = table.element == FLOAT32 ? ((const float*)bytes)[i]
                   : table.element == UINT8 ? ((const unsigned char*)bytes)[i]
                                            : ((const double*)bytes)[i];
  return (T)((x - table.centre[column]) * table.scale[column]);
}

// gatherRows has the block copy the rows that it has listed in shared memory. Row -1 is zeros.
template <class Value> INLINE void gatherRows(const Table& table, const void* bytes, int count, Value* to) {
  const int across = table.padded / 4;
#pragma unroll 2
  for (int i = threadIdx.x; i < count * across; i += THREADS) {
    const int row = ((const int*)shared)[i / across], column = i % across * 4;
    Quad x;
#pragma unroll
    for (int e = 0; e < 4; e++) x.at[e] = row >= 0 && column + e < table.columns ? scaled(table, bytes, row, column + e) : 0;
    store(to + 4 * (Index)i, x);
  }
}

// gather copies the scaled inputs and targets of each step, which is the grid's second dimension, and pads the last tile
// with zeros. A block takes a.gatherRows rows.
KERNEL(gather) {
  const Step& step = a.steps[blockIdx.y];
  const int first = blockIdx.x * a.gatherRows, position = first + threadIdx.x;
  const int count = min(a.gatherRows, ceiling(step.rows, ROW_UNIT) * ROW_UNIT - first);
  if (position == 0) *a.arrivals = 0;
  if ((int)threadIdx.x < count) ((int*)shared)[threadIdx.x] = position < step.rows ? sortedRowAt(a, step, position) : -1;
  __syncthreads();
  const Index at = (Index)blockIdx.y * a.stepRows + first;
  gatherRows(a.x, step.x, count, a.inputs + at * a.x.padded);
  gatherRows(a.y, step.y, count, a.targets + at * a.y.padded);
}

// activate follows a product with no epilogue.
KERNEL(activate) {
  const Layer& layer = a.layer;
  eachQuad(a.rows, layer.columns, [&](Index row, int unit) {
    const Index i = row * layer.columns + unit;
    const Quad bias = load(layer.read + unit);
    if (layer.output == (Stored*)a.logits) {
      Quad sums = load(a.logits + i);
      sums += bias;
      store(a.logits + i, sums);
      return;
    }
    Quad sums = load(layer.output + i);
    sums += bias;
    storeOutputs(layer.activation, sums, layer.out - unit, layer.output + i, layer.kept + i);
  });
}

KERNEL(gate) {
  const Layer& layer = a.layer;
  eachIndex((Index)a.rows * layer.columns / 4, [&](Index quad) {
    Stored* delta = layer.delta + 4 * quad;
    store(delta, gated(layer.activation, load(delta), load(layer.kept + 4 * quad)));
  });
}

// sumStrip has the block add up SLAB columns of a layer's delta, over one strip of a variant's rows.
INLINE void sumStrip(const Argument& a, const Layer& layer, int variant, int slab) {
  constexpr int ACROSS = SLAB / 4, DOWN = THREADS / ACROSS;
  const Variant v(a, layer, variant);
  const int unit = slab * SLAB + threadIdx.x % ACROSS * 4;
  const Index first = v.first + (Index)v.rows * blockIdx.y / a.strips;
  const Index end = unit < layer.columns ? v.first + (Index)v.rows * (blockIdx.y + 1) / a.strips : 0;
  Quad sum = {};
#pragma unroll 8
  for (Index row = first + threadIdx.x / ACROSS; row < end; row += DOWN) sum += load(layer.delta + row * layer.columns + unit);
  store(shared + 4 * threadIdx.x, sum);
  __syncthreads();
  if (threadIdx.x >= ACROSS || unit >= layer.columns) return;
  for (int i = 1; i < DOWN; i++) sum += load(shared + 4 * (i * ACROSS + threadIdx.x));
  store(layer.biasParts + ((Index)variant * a.strips + blockIdx.y) * layer.columns + unit, sum);
}

// biasGradients serves all layers, whose slabs follow each other. The grid's second dimension is the strips.
KERNEL(biasGradients) {
  int task = blockIdx.x;
  for (int l = 0; l < a.learningCount; l++) {
    const Layer& layer = a.learning[l];
    const int slabs = ceiling(layer.columns, SLAB), tasks = layer.biasParts ? slabs * layer.variants : 0;
    if (task < tasks) return sumStrip(a, layer, task / slabs, task % slabs);
    task -= tasks;
  }
}

INLINE void operator+=(Score& sum, const Score& other) {
  sum.loss += other.loss;
  sum.correct += other.correct;
  sum.squaredError += other.squaredError;
}

// blockScore gives thread 0 the sum of all threads' scores. It uses WARPS scores of shared memory.
INLINE Score blockScore(Score own) {
  Score* sums = (Score*)shared;
  own = {sumAcross<LANES>(own.loss), sumAcross<LANES>(own.correct), sumAcross<LANES>(own.squaredError)};
  __syncthreads();
  if (lane() == 0) sums[warp()] = own;
  __syncthreads();
  for (int i = 1; i < WARPS && threadIdx.x == 0; i++) own += sums[i];
  return own;
}

template <int GROUP> INLINE Score scoreRows(const Argument& a) {
  const Layer& last = a.layer;
  Score own = {0, 0, 0};
  for (Index first = blockIdx.x * (THREADS / GROUP); first < a.rows; first += gridDim.x * (THREADS / GROUP)) {
    const Index row = first + threadIdx.x / GROUP, at = row * last.columns;
    own += scoreRow<GROUP>(a, a.loss, a.logits + at, row < a.rows ? last.out : 0, a.targets + row * a.y.padded, last.delta + at);
  }
  return own;
}

// score writes the last layer's delta. The block that ends last adds all blocks' scores to the tally.
// A training batch whose loss is not finite stops all later updates.
KERNEL(score) {
  const Score own = blockScore(a.layer.out <= FEW_OUTPUTS ? scoreRows<FEW_LANES>(a) : scoreRows<LANES>(a));
  bool isLast = false;
  if (threadIdx.x == 0) {
    a.scores[blockIdx.x] = own;
    __threadfence();
    isLast = atomicAdd(a.arrivals, 1u) == gridDim.x - 1;
    __threadfence();
  }
  if (!__syncthreads_or(isLast)) return;
  Score sum = {0, 0, 0};
  for (unsigned block = threadIdx.x; block < gridDim.x; block += THREADS) sum += a.scores[block];
  sum = blockScore(sum);
  Tally& tally = *a.tally;
  if (threadIdx.x > 0 || tally.failed) return;
  tally.score += sum;
  if (!a.training) return;
  tally.failed = !isFinite(sum.loss);
  tally.sound += isFinite(sum.loss);
}
