// What the kernels that take many steps in one launch share. Each is compiled for one network: NET has its layers, and
// LOSS and RULE are constants. The batches are already gathered. With a.learns a kernel updates the weights
// after each step, and otherwise it leaves the gradient of its one step.

constexpr int LAST = LAYERS - 1;

// eachLayer calls visit(Constant<l>) for l in [FIRST, END).
template <int FIRST, int END, class Visit> INLINE void eachLayer(Visit visit) {
  if constexpr (FIRST < END) {
    visit(Constant<FIRST>());
    eachLayer<FIRST + 1, END>(visit);
  }
}

template <int L> INLINE Quad gatedAt(const Argument& a, const Quad& derivatives, const Quad& kept) {
  constexpr NetLayer layer = NET[L];
  return gated(layer.activation, derivatives, kept, keptScale(a, layer));
}

// A GridBarrier needs all blocks to be resident, which a cooperative launch ensures. Gather has cleared its counter.
struct GridBarrier {
  unsigned* counter;
  unsigned expected;

  INLINE void wait() {
    expected += gridDim.x;
    __syncthreads();
    if (threadIdx.x == 0) {
      arrive(counter);
      while (arrivals(counter) < expected) {
      }
    }
    __syncthreads();
  }
};

// reportLoss passes the sum of the block's losses to all blocks. It uses WARPS floats of shared memory at `sums`.
INLINE void reportLoss(const Argument& a, float loss, float* sums) {
  loss = sumAcross<LANES>(loss);
  if (lane() == 0) sums[warp()] = loss;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int i = 1; i < WARPS; i++) loss += sums[i];
  ((float*)a.scores)[blockIdx.x] = loss;
}

// A StepLoss is the blocks' reports, REPORTS to a lane. Every warp loads them, and so knows of a loss that is not
// finite before it updates.
struct StepLoss {
  float parts[REPORTS];

  INLINE StepLoss(const Argument& a, int blocks) {
#pragma unroll
    for (int i = 0; i < REPORTS; i++) {
      const int block = i * LANES + lane();
      parts[i] = block < blocks ? ((const float*)a.scores)[block] : 0;
    }
  }

  INLINE float total() const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < REPORTS; i++) sum += parts[i];
    return sumAcross<LANES>(sum);
  }

  INLINE bool isSound() const {
    const float sum = total();
    return sum - sum == 0;
  }

  // record has one thread add the step to the tally, by atomics only so that it need not wait. It returns isSound.
  INLINE bool record(const Argument& a) const {
    const float sum = total();
    const bool sound = sum - sum == 0;
    if (blockIdx.x + threadIdx.x > 0) return sound;
    atomicAdd(&a.tally->score.loss, (double)sum);
    atomicAdd(sound ? &a.tally->sound : &a.tally->failed, 1);
    return sound;
  }
};

// A Parameter is four weights that are about to learn. Make it early, so that its loads overlap with those of the
// gradient.
struct Parameter {
  Index i;
  State state;

  INLINE Parameter(const Argument& a, Index i) : i(i), state(a, RULE, i) {}

  INLINE void learn(const Argument& a, const Updater& updater, const Quad& gradient) {
    if (!a.learns) return store(a.gradient + i, gradient);
    updater.apply(RULE, state, gradient, 0);
    state.save(a, RULE, i);
  }
};
