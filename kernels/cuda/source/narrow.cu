// Many steps of a narrow network in one launch. A block keeps all weights in shared memory, takes tiles of TILE_ROWS
// rows forward and back, and sums their gradient in registers, so activations never leave the chip. After a barrier all
// blocks add up those gradients, in a fixed order, and update. A second barrier ends the step.
//
// Rows in shared memory are ROW_GAP longer than their width. persistent.go lays that memory out.

constexpr int INPUT_STRIDE = NET[0].depth + ROW_GAP, BATCH_SIZE = TILE_ROWS * (INPUT_STRIDE + TARGETS);

INLINE constexpr int strideOf(int layer) { return NET[layer].columns + ROW_GAP; }
INLINE constexpr int deltaAt(int layer) {
  return layer == LAST ? NET[LAST].outputAt : DELTAS_AT + layer % 2 * DELTA_SIZE;
}
INLINE float* deltaOf(int layer) { return shared + deltaAt(layer); }

// fetchRows starts to copy a matrix into shared memory.
template <int ROWS, int WIDTH, int STRIDE> INLINE void fetchRows(float* to, const float* from) {
#pragma unroll 1 // or else the compiler would keep every address in a register, from step to step
  for (unsigned quad = threadIdx.x; quad < ROWS * WIDTH / 4; quad += THREADS)
    copyAsync(to + quad / (WIDTH / 4) * STRIDE + quad % (WIDTH / 4) * 4, from + 4 * quad, true);
}

// fetchBatch starts to copy a tile's inputs, and its targets after them.
INLINE void fetchBatch(const Argument& a, float* to, int step, int tile) {
  const Index first = (Index)step * a.stepRows + tile * TILE_ROWS;
  fetchRows<TILE_ROWS, NET[0].depth, INPUT_STRIDE>(to, a.inputs + first * NET[0].depth);
  fetchRows<TILE_ROWS, TARGETS, TARGETS>(to + TILE_ROWS * INPUT_STRIDE, a.targets + first * TARGETS);
}

// Tasks deals a product of ROWS x COLUMNS among the warps, in rounds. A task is DOWN units, one above the other.
template <int ROWS, int COLUMNS> struct Tasks {
  static constexpr int ACROSS = COLUMNS / UNIT, UNITS = ROWS / UNIT * ACROSS;
  static constexpr int DOWN = ROWS / UNIT % 2 == 0 && UNITS % (2 * WARPS) == 0 ? 2 : 1;
  static constexpr int ROUNDS = ceiling(UNITS / DOWN, WARPS);

  // each calls visit(round, first row, first column).
  template <class Visit> static INLINE void each(Visit visit) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
      const unsigned task = round * WARPS + warp() % WARPS;
      if (UNITS / DOWN % WARPS == 0 || task < UNITS / DOWN)
        visit(round, task / ACROSS * DOWN * UNIT, task % ACROSS * UNIT);
    }
  }
};

// eachQuadOf calls visit(place, quad, row) for the lane's part of a task, in a matrix whose rows are STRIDE apart.
template <int STRIDE, int DOWN, class Visit>
INLINE void eachQuadOf(const Unit (&units)[DOWN][1], float* corner, Visit visit) {
  float* first = corner + (unitRow() * STRIDE + unitColumn());
#pragma unroll
  for (int n = 0; n < 2 * DOWN; n++) {
    const int row = n / 2 * UNIT + n % 2;
    visit(first + row * STRIDE, units[n / 2][0].row[n % 2], unitRow() + row);
  }
}

template <int L> INLINE const float* inputOf(const float* batch) {
  return L == 0 ? batch : shared + NET[L > 0 ? L - 1 : 0].outputAt;
}

template <int L> INLINE void forward(const Argument& a, const float* batch) {
  constexpr int DEPTH = NET[L].depth, STRIDE = strideOf(L);
  typedef Tasks<TILE_ROWS, NET[L].columns> Work;
  const float* biases = shared + NET[L].weightsAt;
  Work::each([&](int, int top, int side) {
    const int unit = side + unitColumn();
    Unit units[Work::DOWN][1];
#pragma unroll
    for (int n = 0; n < 2 * Work::DOWN; n++) units[n / 2][0].row[n % 2] = load(biases + unit);
    const Factor<true> inputs = {inputOf<L>(batch) + top * (DEPTH + ROW_GAP), DEPTH + ROW_GAP, DEPTH};
    product<DEPTH>(units, inputs, Factor<false>{biases + STRIDE + side, STRIDE, DEPTH});
    eachQuadOf<STRIDE>(units, shared + (top * STRIDE + side), [&](float* at, const Quad& sums, int row) {
      constexpr NetLayer layer = NET[L];
      const unsigned key = keyBefore(batch + TILE_ROWS * INPUT_STRIDE + (top + row + 1) * TARGETS);
      storeOutputs(layer.activation, sums, layer.out == layer.columns ? 4 : layer.out - unit,
                   maskOf(a, layer, key, unit), at + layer.outputAt, at + layer.keptAt);
    });
  });
  __syncthreads();
}

// scoreTile turns the outputs into their deltas, and returns the thread's part of the loss.
INLINE float scoreTile(const Argument& a, const float* batch, int rows) {
  constexpr int GROUP = THREADS / TILE_ROWS, OUT = NET[LAST].out;
  const int row = threadIdx.x / GROUP;
  float* z = deltaOf(LAST) + row * strideOf(LAST);
  const Score score = scoreRow<GROUP>(a, LOSS, z, OUT, batch + TILE_ROWS * INPUT_STRIDE + row * TARGETS, z);
  for (int j = threadIdx.x % GROUP; j < OUT && row >= rows; j += GROUP) z[j] = 0;
  __syncthreads();
  return row < rows ? score.loss : 0;
}

// backward finds the delta of layer L, from that of the next.
template <int L> INLINE void backward(const Argument& a) {
  constexpr int DEPTH = NET[L + 1].columns, NEXT = strideOf(L + 1);
  typedef Tasks<TILE_ROWS, NET[L].columns> Work;
  Work::each([&](int, int top, int side) {
    Unit units[Work::DOWN][1] = {};
    const Factor<true> weights = {shared + NET[L + 1].weightsAt + (1 + side) * NEXT, NEXT, DEPTH};
    product<DEPTH>(units, Factor<true>{deltaOf(L + 1) + top * NEXT, NEXT, DEPTH}, weights);
    eachQuadOf<strideOf(L)>(units, shared + (top * strideOf(L) + side), [&](float* at, const Quad& sums, int) {
      store(at + deltaAt(L), gatedAt<L>(a, sums, load(at + NET[L].keptAt)));
    });
  });
}

// A Gradient is a thread's registers for layer L, and those for the layers below.
template <int L> struct Gradient {
  typedef Tasks<NET[L].depth, NET[L].columns> Work;
  Unit units[Work::ROUNDS][Work::DOWN][1];
  Pair biases[Work::ROUNDS];
  Gradient<L - 1> below;

  // add takes a tile back from this layer's delta.
  INLINE void add(const Argument& a, const float* batch) {
    if constexpr (L > LOWEST) backward<L - 1>(a);
    if constexpr (!NET[L].frozen) {
      Work::each([&](int round, int top, int side) {
        const Factor<false> inputs = {inputOf<L>(batch) + top, NET[L].depth + ROW_GAP, TILE_ROWS};
        product<TILE_ROWS>(units[round], inputs, Factor<false>{deltaOf(L) + side, strideOf(L), TILE_ROWS},
                           &biases[round]);
      });
    }
    if constexpr (L > LOWEST) {
      __syncthreads();
      below.add(a, batch);
    }
  }

  INLINE void write(float* to) const {
    if constexpr (!NET[L].frozen) {
      float* matrix = to + NET[L].offset;
      Work::each([&](int round, int top, int side) {
        float* corner = matrix + NET[L].columns + (top * NET[L].columns + side);
        eachQuadOf<NET[L].columns>(units[round], corner, [&](float* at, const Quad& sums, int) { store(at, sums); });
        const Quad total = totalOf(biases[round]);
        if (top == 0 && lane() % 8 == 0) store(matrix + side + lane() / 2, total);
      });
    }
    if constexpr (L > LOWEST) below.write(to);
  }
};

template <> struct Gradient<-1> {};

// learn adds up the gradients of the blocks that had tiles. SHARERS neighbouring lanes share those of a quad, and
// each loads AHEAD at once.
INLINE void learn(const Argument& a, const Step& step, int blocks, const StepLoss& stepLoss) {
  const Coefficients coefficients = step.coefficients;
  for (int first = blockIdx.x * THREADS; first < SIZE / 4 * SHARERS; first += gridDim.x * THREADS) {
    const int task = first + threadIdx.x, i = min(task / SHARERS * 4, SIZE - 4);
    Parameter parameter(a, i);
    Quad sum = {};
    for (int block = task % SHARERS; block < blocks; block += AHEAD * SHARERS) {
      const float* from = a.scratch + block * SIZE + i;
      Quad parts[AHEAD];
#pragma unroll
      for (int n = 0; n < AHEAD; n++)
        parts[n] = n * SHARERS < blocks - block ? load(from + n * SHARERS * SIZE) : Quad{};
#pragma unroll
      for (int n = 0; n < AHEAD; n++) sum += parts[n];
    }
#pragma unroll
    for (int e = 0; e < 4; e++) sum.at[e] = sumAcross<SHARERS>(sum.at[e]);
    float decay = 0;
    double start = 0;
    bool frozen = true;
    eachLayer<0, LAYERS>([&](auto l) {
      constexpr NetLayer layer = NET[decltype(l)::value];
      if (i < layer.offset) return;
      decay = layer.decay;
      start = layer.start;
      frozen = layer.frozen;
    });
    const bool sound = stepLoss.isSound();
    const Updater updater = Updater(coefficients, 1).forLayer(coefficients, decay, start);
    if (sound && !frozen && task == i / 4 * SHARERS) parameter.learn(a, updater, sum);
  }
}

KERNEL(narrow) {
  if (a.tally->failed) return;
  GridBarrier barrier = {a.arrivals, 0};
  int buffer = 0, rows = a.steps[0].rows;
  const bool hasTiles = (int)blockIdx.x * TILE_ROWS < a.stepRows;
  if (hasTiles) fetchBatch(a, shared + BATCHES_AT, 0, blockIdx.x);

  for (int step = 0; step < a.stepCount; step++) {
    const int tiles = ceiling(rows, TILE_ROWS), nextStep = min(step + 1, a.stepCount - 1),
              nextRows = a.steps[nextStep].rows;
    if ((int)blockIdx.x < tiles) {
      eachLayer<0, LAYERS>([&](auto l) {
        constexpr NetLayer layer = NET[decltype(l)::value];
        fetchRows<1 + layer.depth, layer.columns, layer.columns + ROW_GAP>(shared + layer.weightsAt,
                                                                           a.w + layer.offset);
      });
      Gradient<LAST> gradient = {};
      float loss = 0;
      for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
        endCopyGroup();
        awaitCopies<0>();
        __syncthreads();
        const float* batch = shared + BATCHES_AT + buffer * BATCH_SIZE;
        const bool hasMore = tile + (int)gridDim.x < tiles;
        buffer ^= 1;
        fetchBatch(a, shared + BATCHES_AT + buffer * BATCH_SIZE, hasMore ? step : nextStep,
                   hasMore ? tile + gridDim.x : blockIdx.x);
        eachLayer<0, LAYERS>([&](auto l) { forward<decltype(l)::value>(a, batch); });
        loss += scoreTile(a, batch, rows - tile * TILE_ROWS);
        gradient.add(a, batch);
      }
      gradient.write(a.scratch + blockIdx.x * SIZE);
      reportLoss(a, loss, shared + LOSSES_AT);
    } else if (hasTiles) {
      endCopyGroup();
      awaitCopies<0>();
      fetchBatch(a, shared + BATCHES_AT + buffer * BATCH_SIZE, nextStep, blockIdx.x);
    }
    barrier.wait();

    const int blocks = min(tiles, (int)gridDim.x);
    const StepLoss stepLoss(a, blocks);
    learn(a, a.steps[step], blocks, stepLoss);
    if (!stepLoss.record(a)) break;
    barrier.wait();
    rows = nextRows;
  }
  endCopyGroup();
  awaitCopies<0>();
}
