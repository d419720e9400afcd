// Many steps of a middling network at a small batch in one launch. Everything stays in the L2 cache. Each product is
// cut into units of 16 x 16, so that all multiprocessors work, and a grid barrier stands where a launch would.
//
// Activations and deltas are in the scratch: each starts at a.stepRows times its place in NET.

constexpr int OUTPUT_STRIDE = NET[LAST].columns + ROW_GAP;
constexpr int FINISHERS = UNIT * UNIT / 4; // threads that each get a quad of a block's product

// A Batch is a step's gathered rows.
struct Batch {
  const float *inputs, *targets;
  int rows, tiles;
};

INLINE float* scratchAt(const Argument& a, int place) { return a.scratch + place * a.stepRows; }

template <int L> INLINE const float* inputOf(const Argument& a, const Batch& batch) {
  return L == 0 ? batch.inputs : scratchAt(a, NET[L > 0 ? L - 1 : 0].outputAt);
}

INLINE int finishedRow() { return threadIdx.x / 4 % UNIT; }
INLINE int finishedColumn() { return threadIdx.x % 4 * 4; }

// A Loaded factor is one unit's, in registers.
template <int DEPTH> struct Loaded {
  static constexpr bool IS_LOADED = true;
  Fragment fragments[DEPTH / 8];

  template <class From> INLINE Loaded(const From& from) {
#pragma unroll
    for (int k = 0; k < DEPTH; k += 8) fragments[k / 8] = from.fragment(0, k);
  }

  INLINE Fragment fragment(int, int k) const { return fragments[k / 8]; }
};

// loadedProduct starts all of a product's loads before it uses any, so that it waits for the L2 cache only once.
template <int DEPTH, class Left, class Right>
INLINE void loadedProduct(Unit (&unit)[1][1], const Left& left, const Right& right, Pair* columnSums = nullptr) {
  const Loaded<DEPTH> lefts(left), rights(right);
  __syncwarp(); // which the compiler moves no load past
  product<DEPTH>(unit, lefts, rights, columnSums);
}

// blockProduct has the warps share the depth of one unit. Each of the first FINISHERS threads gets a quad of it.
template <int DEPTH, bool BY_ROWS>
INLINE Quad blockProduct(const float* left, int leftStride, const float* right, int rightStride) {
  constexpr int SHARE = ceiling(DEPTH / 8, WARPS) * 8, TURN = ceiling(SHARE / 8, ceiling(SHARE, MOST_DEPTH)) * 8;
  const int end = min(DEPTH, (warp() + 1) * SHARE);
  Unit unit[1][1] = {};
#pragma unroll 1
  for (int k = warp() * SHARE; k < end; k += TURN) {
    const int depth = DEPTH % TURN == 0 && SHARE % TURN == 0 ? TURN : end - k;
    loadedProduct<TURN>(unit, Factor<true>{left + k, leftStride, depth},
                        Factor<BY_ROWS>{right + k * (BY_ROWS ? 1 : rightStride), rightStride, depth});
  }
  __syncthreads();
#pragma unroll
  for (int n = 0; n < 2; n++) store(shared + (warp() * UNIT + unitRow() + n) * UNIT + unitColumn(), unit[0][0].row[n]);
  __syncthreads();
  Quad sum = {};
#pragma unroll
  for (int i = 0; i < WARPS && threadIdx.x < FINISHERS; i++) sum += load(shared + i * UNIT * UNIT + 4 * threadIdx.x);
  return sum;
}

// sumsOf returns a quad of a unit of layer L, with its biases.
template <int L> INLINE Quad sumsOf(const Argument& a, const Batch& batch, int top, int side) {
  constexpr int DEPTH = NET[L].depth, COLUMNS = NET[L].columns;
  const float* biases = a.w + NET[L].offset + side;
  Quad sums = load(biases + finishedColumn());
  sums += blockProduct<DEPTH, false>(inputOf<L>(a, batch) + top * DEPTH, DEPTH, biases + COLUMNS, COLUMNS);
  return sums;
}

// eachUnit deals layer L's activations among the blocks, and calls visit(first row, first column, a finisher's place).
template <int L, class Visit> INLINE void eachUnit(const Batch& batch, Visit visit) {
  constexpr int ACROSS = NET[L].columns / UNIT;
  for (int task = blockIdx.x; task < batch.tiles * ACROSS; task += gridDim.x) {
    const int top = task / ACROSS * UNIT, side = task % ACROSS * UNIT;
    visit(top, side, (top + finishedRow()) * NET[L].columns + side + finishedColumn());
  }
}

template <int L> INLINE void forward(const Argument& a, const Batch& batch) {
  eachUnit<L>(batch, [&](int top, int side, int i) {
    constexpr NetLayer layer = NET[L];
    const unsigned key = keyBefore(batch.targets + (top + finishedRow() + 1) * TARGETS);
    const Quad sums = sumsOf<L>(a, batch, top, side);
    if (threadIdx.x >= FINISHERS) return;
    const int unit = side + finishedColumn();
    storeOutputs(layer.activation, sums, layer.out - unit, maskOf(a, layer, key, unit),
                 scratchAt(a, layer.outputAt) + i, scratchAt(a, layer.keptAt) + i);
  });
}

// backward finds the delta of layer L, from that of the next.
template <int L> INLINE void backward(const Argument& a, const Batch& batch) {
  constexpr int DEPTH = NET[L + 1].columns;
  eachUnit<L>(batch, [&](int top, int side, int i) {
    const Quad kept = load(scratchAt(a, NET[L].keptAt) + i);
    const float* deltas = scratchAt(a, NET[L + 1].deltaAt) + top * DEPTH;
    const Quad sums = blockProduct<DEPTH, true>(deltas, DEPTH, a.w + NET[L + 1].offset + (1 + side) * DEPTH, DEPTH);
    if (threadIdx.x < FINISHERS) store(scratchAt(a, NET[L].deltaAt) + i, gatedAt<L>(a, sums, kept));
  });
}

// backFromOutputs finds 16 rows of the delta of the last hidden layer L, from the deltas in shared memory.
template <int L> INLINE void backFromOutputs(const Argument& a, int top) {
  constexpr int DEPTH = NET[LAST].columns, COLUMNS = NET[L].columns;
#pragma unroll 2
  for (int side = warp() * UNIT; side < COLUMNS; side += WARPS * UNIT) {
    const int i = (top + unitRow()) * COLUMNS + side + unitColumn();
    const Quad kept[2] = {load(scratchAt(a, NET[L].keptAt) + i), load(scratchAt(a, NET[L].keptAt) + i + COLUMNS)};
    const Factor<true> weights = {a.w + NET[LAST].offset + (1 + side) * DEPTH, DEPTH, DEPTH};
    Unit unit[1][1] = {};
    product<DEPTH>(unit, Factor<true>{shared + OUTPUTS_AT, OUTPUT_STRIDE, DEPTH}, weights);
#pragma unroll
    for (int n = 0; n < 2; n++)
      store(scratchAt(a, NET[L].deltaAt) + i + n * COLUMNS, gatedAt<L>(a, unit[0][0].row[n], kept[n]));
  }
}

// scoreTile has a block take 16 rows through the last layer and the loss, and back. It returns the thread's part of the
// loss.
INLINE float scoreTile(const Argument& a, const Batch& batch, int top) {
  constexpr int COLUMNS = NET[LAST].columns, GROUP = THREADS / UNIT;
  for (int i = 4 * threadIdx.x; i < UNIT * TARGETS; i += 4 * THREADS)
    copyAsync(shared + TARGETS_AT + i, batch.targets + top * TARGETS + i, true);
  endCopyGroup();
  for (int side = 0; side < COLUMNS; side += UNIT) {
    const Quad sums = sumsOf<LAST>(a, batch, top, side);
    if (threadIdx.x < FINISHERS)
      store(shared + OUTPUTS_AT + finishedRow() * OUTPUT_STRIDE + side + finishedColumn(), sums);
  }
  awaitCopies<0>();
  __syncthreads();
  const int row = threadIdx.x / GROUP;
  const bool isSample = top + row < batch.rows;
  float* z = shared + OUTPUTS_AT + row * OUTPUT_STRIDE;
  const Score score = scoreRow<GROUP>(a, LOSS, z, NET[LAST].out, shared + TARGETS_AT + row * TARGETS, z);
  for (int j = threadIdx.x % GROUP; j < COLUMNS; j += GROUP) {
    if (!isSample) z[j] = 0;
    scratchAt(a, NET[LAST].deltaAt)[(top + row) * COLUMNS + j] = z[j];
  }
  __syncthreads();
  if constexpr (LAST > LOWEST) backFromOutputs<(LAST > 0 ? LAST - 1 : 0)>(a, top);
  return isSample ? score.loss : 0;
}

// learn has a warp make a unit of layer L's gradient, and apply it from its registers.
template <int L>
INLINE void learn(const Argument& a, const Batch& batch, const Updater& updater, const StepLoss& stepLoss, int task) {
  constexpr int DEPTH = NET[L].depth, COLUMNS = NET[L].columns;
  const int top = task / (COLUMNS / UNIT) * UNIT, side = task % (COLUMNS / UNIT) * UNIT, rows = batch.tiles * UNIT;
  const int first = NET[L].offset + (1 + top + unitRow()) * COLUMNS + side + unitColumn();
  Parameter upper(a, first), lower(a, first + COLUMNS), biases(a, NET[L].offset + side + lane() / 8 * 4);
  Unit unit[1][1] = {};
  Pair columnSums = {};
#pragma unroll 1
  for (int k = 0; k < rows; k += MOST_DEPTH) {
    const Factor<false> inputs = {inputOf<L>(a, batch) + k * DEPTH + top, DEPTH, rows - k};
    loadedProduct<MOST_DEPTH>(
        unit, inputs, Factor<false>{scratchAt(a, NET[L].deltaAt) + k * COLUMNS + side, COLUMNS, rows - k}, &columnSums);
  }
  const Quad total = totalOf(columnSums);
  if (!stepLoss.isSound()) return;
  upper.learn(a, updater, unit[0][0].row[0]);
  lower.learn(a, updater, unit[0][0].row[1]);
  if (top == 0 && lane() % 8 == 0) biases.learn(a, updater, total);
}

// unitsBelow returns the units of gradient that the layers below one have.
INLINE constexpr int unitsBelow(int layer) {
  int units = 0;
  for (int l = 0; l < layer; l++) units += NET[l].frozen ? 0 : NET[l].depth / UNIT * (NET[l].columns / UNIT);
  return units;
}

KERNEL(phased) {
  if (a.tally->failed) return;
  GridBarrier barrier = {a.arrivals, 0};
  int rows = a.steps[0].rows;
  for (int step = 0; step < a.stepCount; step++) {
    const Index first = (Index)step * a.stepRows;
    const Batch batch = {a.inputs + first * NET[0].depth, a.targets + first * TARGETS, rows, ceiling(rows, UNIT)};
    rows = a.steps[min(step + 1, a.stepCount - 1)].rows;
    eachLayer<0, LAST>([&](auto l) {
      forward<decltype(l)::value>(a, batch);
      barrier.wait();
    });

    float loss = 0;
    for (int tile = blockIdx.x; tile < batch.tiles; tile += gridDim.x) loss += scoreTile(a, batch, tile * UNIT);
    if ((int)blockIdx.x < batch.tiles) reportLoss(a, loss, shared + LOSSES_AT);
    barrier.wait();

    eachLayer<2, LAYERS - LOWEST>([&](auto back) {
      backward<LAST - decltype(back)::value>(a, batch);
      barrier.wait();
    });

    const Updater updater(a.steps[step].coefficients, 1);
    constexpr int UNITS = unitsBelow(LAYERS);
    const StepLoss stepLoss(a, min(batch.tiles, (int)gridDim.x));
    for (int task = blockIdx.x * WARPS + warp(); task < UNITS; task += gridDim.x * WARPS) {
      eachLayer<0, LAYERS>([&](auto l) {
        constexpr int L = decltype(l)::value, FIRST = unitsBelow(L), END = unitsBelow(L + 1);
        if (task < FIRST || task >= END) return;
        const Updater own = updater.forLayer(a.steps[step].coefficients, NET[L].decay, NET[L].start);
        learn<L>(a, batch, own, stepLoss, task - FIRST);
      });
    }
    if (!stepLoss.record(a)) break;
    barrier.wait();
  }
}
