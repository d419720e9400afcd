// The optimiser, with the formulas of simd.Step.

// total adds the splits of the gradient into the first, in order, and leaves each block's sum of squares.
KERNEL(total) {
  double squares = 0;
  eachIndex(a.size, [&](Index i) {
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

KERNEL(update) {
  if (a.tally->failed) return;
  const Step s = *a.step;
  const T scale = s.scale * (a.clip > 0 ? min(1.0, a.clip / (a.squares[0] * s.scale + 1e-6)) : 1.0);
  const T decay = s.decay, rate = s.rate, shrink = s.shrink, epsilon = s.epsilon;
  const T beta1 = s.beta1, gain1 = 1 - s.beta1, beta2 = s.beta2, gain2 = 1 - s.beta2;
  // The grid's second dimension deals out the layers.
  for (int l = blockIdx.y; l < a.count; l += gridDim.y) {
    const Layer layer = a.layers[l];
    eachIndex(layer.frozen ? 0 : (Index)(layer.in + 1) * layer.columns, [&](Index i) {
      i += layer.offset;
      T w = a.w[i], g = scale * a.gradient[i] + decay * w;
      if (a.rule == MOMENTUM) g = a.m[i] = beta1 * a.m[i] + g;
      if (a.rule == ADAM) {
        const T m = a.m[i] + gain1 * (g - a.m[i]), v = beta2 * a.v[i] + gain2 * g * g;
        a.m[i] = m, a.v[i] = v, w *= shrink, g = m / (sqrt(v) + epsilon);
      }
      a.w[i] = w - rate * g;
    });
  }
}
