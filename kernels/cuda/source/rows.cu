// Kernels that work row by row: gathering a batch, the epilogues that cuBLAS lacks, the biases' gradients, and the
// loss.

constexpr int ROWS_AHEAD = 4; // that a thread loads at once

INLINE bool allFinite(const Quad& x) {
  return (x.at[0] - x.at[0]) + (x.at[1] - x.at[1]) + (x.at[2] - x.at[2]) + (x.at[3] - x.at[3]) == 0;
}

// failStep treats the step as one whose loss is not finite, once score has counted it or before.
// cuBLAS's ReLU turns NaN into 0, so the loss would not show an overflow in such a layer's inputs.
INLINE void failStep(const Argument& a, bool counted) {
  if (atomicExch(&a.tally->failed, 1)) return;
  a.tally->score.loss = __uint_as_float(0x7fc00000);
  a.tally->sound -= counted;
}

// gatherQuads has a thread make four inputs of every `down`th row, from row `top` of those that the block has listed
// in shared memory. Row -1 is zeros. It reports whether all values are finite.
template <class Element, class Value>
INLINE bool gatherQuads(const Table& table, const Element* from, int column, int top, int down, int count, Value* to) {
  constexpr int AHEAD = sizeof(Element) == 8 ? ROWS_AHEAD / 2 : ROWS_AHEAD; // doubles take twice the registers
  bool finite = true;
#pragma unroll 1
  for (; top < count; top += AHEAD * down) {
    int rows[AHEAD];
    Element raw[AHEAD][4];
#pragma unroll
    for (int n = 0; n < AHEAD; n++) {
      rows[n] = top + n * down < count ? ((const int*)shared)[top + n * down] : -1;
#pragma unroll
      for (int e = 0; e < 4; e++) {
        const bool isInput = rows[n] >= 0 && column + e < table.columns;
        raw[n][e] = isInput ? from[rows[n] * table.stride + table.source[column + e]] : 0;
      }
    }
    Quad inputs[AHEAD];
#pragma unroll
    for (int e = 0; e < 4; e++) {
      const double centre = table.centre[column + e], scale = table.scale[column + e];
      const T low = table.low[column + e], high = table.high[column + e];
#pragma unroll
      for (int n = 0; n < AHEAD; n++) {
        const T x = (raw[n][e] - centre) * scale;
        inputs[n].at[e] = rows[n] < 0 ? 0 : x < low ? low : x > high ? high : x;
      }
    }
#pragma unroll
    for (int n = 0; n < AHEAD; n++) {
      finite &= allFinite(inputs[n]);
      if (top + n * down < count) store(to + (top + n * down) * (Index)table.padded + column, inputs[n]);
    }
  }
  return finite;
}

template <class Value> INLINE bool gatherRows(const Table& table, const void* bytes, int count, Value* to) {
  const int across = max(1, min(table.padded / 4, THREADS)), down = THREADS / across, top = threadIdx.x / across;
  bool finite = true;
  for (int column = threadIdx.x % across * 4; column < table.padded && top < down; column += 4 * across) {
    if (table.element == FLOAT32) finite &= gatherQuads(table, (const float*)bytes, column, top, down, count, to);
    else if (table.element == UINT8)
      finite &= gatherQuads(table, (const unsigned char*)bytes, column, top, down, count, to);
    else finite &= gatherQuads(table, (const double*)bytes, column, top, down, count, to);
  }
  return finite;
}

// gather copies the scaled inputs, targets, weights and keys of each step, which is the grid's second dimension, and
// pads the last tile with zeros. A block takes a.gatherRows rows.
MEMORY_KERNEL(gather) {
  const Step& step = a.steps[blockIdx.y];
  const int first = blockIdx.x * a.gatherRows, position = first + threadIdx.x;
  const int count = min(a.gatherRows, ceiling(step.rows, ROW_UNIT) * ROW_UNIT - first);
  if (position == 0) *a.arrivals = 0;
  if ((int)threadIdx.x < count)
    ((int*)shared)[threadIdx.x] = position < step.rows ? sortedRowAt(a, step, position) : -1;
  __syncthreads();
  const Index at = (Index)blockIdx.y * a.stepRows + first;
  const bool finite = gatherRows(a.x, step.x, count, a.inputs + at * a.x.padded);
  if (!finite && a.checksInputs) failStep(a, false);
  gatherRows(a.y, step.y, count, a.targets + at * a.y.padded);
  __syncthreads();
  if ((int)threadIdx.x >= count || position >= step.rows) return;
  const int row = ((const int*)shared)[threadIdx.x];
  T* end = a.targets + (at + threadIdx.x + 1) * a.y.padded;
  end[-2] = step.weights ? step.weights[row] : 1;
  if (DROPS) *(unsigned*)(end - 1) = rowKey(step.key, step.origins ? step.origins[row] : row);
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
    storeOutputs(layer.activation, sums, layer.out - unit, maskAt(a, layer, row, unit), layer.output + i,
                 layer.kept + i);
  });
}

// sumOverStrip has the block take SLAB columns of one strip of some rows. It calls visit(a thread's first element, the
// elements between its ROWS_AHEAD rows, how many of those there are), and returns the thread's sum of the results.
template <class Visit>
INLINE Quad sumOverStrip(const Argument& a, const Layer& layer, Index first, int rows, int slab, Visit visit) {
  constexpr int ACROSS = SLAB / 4, DOWN = THREADS / ACROSS;
  const int unit = slab * SLAB + threadIdx.x % ACROSS * 4;
  const Index end = unit < layer.columns ? first + (Index)rows * (blockIdx.y + 1) / a.strips : 0;
  Quad sum = {};
  for (Index row = first + (Index)rows * blockIdx.y / a.strips + threadIdx.x / ACROSS; row < end;
       row += ROWS_AHEAD * DOWN)
    sum += visit(row * layer.columns + unit, (Index)DOWN * layer.columns, ceiling(end - row, DOWN));
  return sum;
}

// storeBiasPart adds up the threads' sums over a strip, as that strip's part of the biases' gradient.
INLINE void storeBiasPart(const Argument& a, const Layer& layer, int variant, int slab, Quad sum) {
  constexpr int ACROSS = SLAB / 4, DOWN = THREADS / ACROSS;
  const int unit = slab * SLAB + threadIdx.x * 4;
  store(shared + 4 * threadIdx.x, sum);
  __syncthreads();
  if (threadIdx.x >= ACROSS || unit >= layer.columns) return;
  for (int i = 1; i < DOWN; i++) sum += load(shared + 4 * (i * ACROSS + threadIdx.x));
  store(layer.biasParts + ((Index)variant * a.strips + blockIdx.y) * layer.columns + unit, sum);
}

// gate follows cuBLAS's backward product, and also sums the biases' gradient. Its grid is the slabs and the strips.
MEMORY_KERNEL(gate) {
  const Layer& layer = a.layer;
  const Quad sum = sumOverStrip(a, layer, 0, a.rows, blockIdx.x, [&](Index i, Index gap, int count) {
    Quad deltas[ROWS_AHEAD], kept[ROWS_AHEAD], sum = {};
#pragma unroll
    for (int n = 0; n < ROWS_AHEAD; n++) {
      deltas[n] = n < count ? load(layer.delta + i + n * gap) : Quad{};
      kept[n] = n < count ? load(layer.kept + i + n * gap) : Quad{};
    }
    bool finite = true;
#pragma unroll
    for (int n = 0; n < ROWS_AHEAD; n++) {
      const Quad delta = gated(layer.activation, deltas[n], kept[n], keptScale(a, layer));
      if (n < count) store(layer.delta + i + n * gap, delta);
      sum += delta;
      finite &= allFinite(kept[n]);
    }
    if (!finite) failStep(a, true);
    return sum;
  });
  if (layer.biasParts) storeBiasPart(a, layer, 0, blockIdx.x, sum);
}

INLINE void sumStrip(const Argument& a, const Layer& layer, int variant, int slab) {
  const Variant v(a, layer, variant);
  const Quad sum = sumOverStrip(a, layer, v.first, v.rows, slab, [&](Index i, Index gap, int count) {
    Quad sum = {};
#pragma unroll
    for (int n = 0; n < ROWS_AHEAD; n++) sum += n < count ? load(layer.delta + i + n * gap) : Quad{};
    return sum;
  });
  storeBiasPart(a, layer, variant, slab, sum);
}

// biasGradients serves the layers that gate does not, whose slabs follow each other. The grid's second dimension is the
// strips.
MEMORY_KERNEL(biasGradients) {
  int task = blockIdx.x;
  for (int l = 0; l < a.learningCount; l++) {
    const Layer& layer = a.learning[l];
    const int slabs = ceiling(layer.columns, SLAB),
              tasks = layer.biasParts && !layer.gated ? slabs * layer.variants : 0;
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
    own += scoreRow<GROUP>(a, a.loss, a.logits + at, row < a.rows ? last.out : 0, a.targets + row * a.y.padded,
                           last.delta + at);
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
