// The optimiser, with the formulas of simd.Step.

// total adds the splits of the gradient into the first, in order, and leaves each block's sum of squares.
KERNEL(total) {
  double squares = 0;
  const Index table = a.learning == a.layers ? a.sparse.size : 0, touched = table && a.lowest == 0 ? (Index)a.sparse.counts[TOUCHED] * a.sparse.columns : 0;
  eachIndex(a.size - table + touched, [&](Index i) {
    if (i >= touched) i += table - touched;
    T sum = a.gradient[i];
    for (int split = 1; split < a.splits; split++) sum += a.gradient[split * a.size + i];
    a.gradient[i] = sum, squares += (double)sum * sum;
  });
  squares = blockSum(squares);
  if (threadIdx.x == 0) a.squares[blockIdx.x] = squares;
}

// gradientNorm is one block. It leaves the gradient's norm in the first of the squares, and stops all later updates if that is not finite.
KERNEL(gradientNorm) {
  double squares = 0;
  eachIndex(a.blocks, [&](Index i) { squares += a.squares[i]; });
  squares = blockSum(squares);
  if (threadIdx.x > 0) return;
  a.squares[0] = sqrt(squares);
  if (!isFinite(squares) && !a.tally->failed) a.tally->failed = 1, a.tally->sound--;
}

// An Updater is the step as a layer takes it.
struct Updater {
  T scale, decay, rate, shrink, epsilon, beta1, gain1, beta2, gain2;

  INLINE Updater(const Argument& a, const Layer& layer) {
    const Step s = *a.step;
    scale = s.scale * (a.clip > 0 ? min(1.0, a.clip / (a.squares[0] * s.scale + 1e-6)) : 1.0);
    decay = layer.decay * s.decay, shrink = 1 - layer.decay * (1 - s.shrink), rate = s.rate, epsilon = s.epsilon;
    beta1 = s.beta1, gain1 = 1 - s.beta1, beta2 = s.beta2, gain2 = 1 - s.beta2;
  }

  INLINE void apply(const Argument& a, Index i, T gradient, T limit) const {
    T w = a.w[i], g = scale * gradient + decay * w;
    if (a.rule == MOMENTUM) g = a.m[i] = beta1 * a.m[i] + g;
    if (a.rule == ADAM) {
      const T m = a.m[i] + gain1 * (g - a.m[i]), v = beta2 * a.v[i] + gain2 * g * g;
      a.m[i] = m, a.v[i] = v, w *= shrink, g = m / (sqrt(v) + epsilon);
    }
    a.w[i] = within(w - rate * g, limit);
  }
};

// In update, the grid's second dimension deals out the layers.
KERNEL(update) {
  if (a.tally->failed) return;
  for (int l = blockIdx.y; l < a.learningCount; l += gridDim.y) {
    const Layer layer = a.learning[l];
    const Updater updater(a, layer);
    eachIndex(layer.frozen ? 0 : (Index)layer.variants * layer.depth * layer.columns, [&](Index i) {
      const bool bias = layer.limit != 0 && i / layer.columns % layer.depth == layer.in;
      updater.apply(a, layer.offset + i, a.gradient[layer.offset + i], bias ? layer.biasLimit : layer.limit);
    });
  }
}
