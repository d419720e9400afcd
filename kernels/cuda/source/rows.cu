// Kernels that work row by row: gathering a batch, epilogues for cuBLAS's products, and the loss.

KERNEL(gather) {
  const Layer layer = a.layers[0];
  eachIndex((Index)a.rows * layer.in, [&](Index i) {
    const int row = i / layer.in, column = i % layer.in;
    layer.input[(Index)row * layer.depth + column] = scaled(a, a.x, row, column);
  });
}

// ones makes a bias one more row of weights.
KERNEL(ones) {
  for (int l = a.sparse.size > 0; l < a.count; l++) {
    const Layer layer = a.layers[l];
    eachIndex(a.rows, [&](Index row) { layer.input[row * layer.depth + layer.in] = 1; });
  }
}

KERNEL(activate) {
  const Layer layer = a.layers[a.first];
  eachIndex((Index)a.rows * layer.out, [&](Index i) {
    const Index row = i / layer.out, unit = i % layer.out;
    finishForward(a, layer, true, row, unit, layer.output[row * layer.outputStride + unit]);
  });
}

KERNEL(gate) {
  const Layer layer = a.layers[a.first];
  eachIndex((Index)a.rows * layer.columns, [&](Index i) { finishBackward(layer, i, layer.delta[i]); });
}

struct Score {
  double loss, correct, squaredError;
};

INLINE Score crossEntropy(const T* z, T* delta, int n, int target) {
  T largest = z[0];
  for (int j = lane(); j < n; j += LANES) largest = max(largest, z[j]);
  largest = acrossWarp(largest, [](T p, T q) { return max(p, q); });
  T sum = 0;
  int first = n;
  for (int j = lane(); j < n; j += LANES) {
    sum += exp(z[j] - largest);
    if (z[j] == largest) first = min(first, j);
  }
  sum = warpSum(sum), first = acrossWarp(first, [](int p, int q) { return min(p, q); });
  for (int j = lane(); j < n; j += LANES) delta[j] = exp(z[j] - largest) / sum - (j == target);
  return {(double)log(sum) + largest - z[target], (double)(first == target), 0};
}

// eachOutput is the mean over outputs of a loss that treats them separately.
INLINE Score eachOutput(const Argument& a, const T* z, T* delta, int n, int row) {
  Score s = {0, 0, 0};
  for (int j = lane(); j < n; j += LANES) {
    const T y = scaled(a, a.y, row, j), p = a.loss == MSE ? z[j] : sigmoid(z[j]), error = p - y;
    const double inOwnUnits = error / a.y.scale[j];
    delta[j] = (a.loss == MSE ? 2 : a.loss == SIGMOID_MSE ? 2 * p * (1 - p) : 1) * error / n;
    s.loss += a.loss != BCE ? error * error : max(z[j], (T)0) - z[j] * y + log1p(exp(-fabs(z[j])));
    s.correct += (z[j] > 0) == (y > (T)0.5);
    s.squaredError += inOwnUnits * inOwnUnits;
  }
  return {warpSum(s.loss) / n, warpSum(s.correct) / n, warpSum(s.squaredError) / n};
}

// scoreRow has a warp score a row's outputs z, and write the loss's derivative by them.
INLINE void scoreRow(const Argument& a, const T* z, T* delta, int n, int row) {
  const Score s = a.loss == XENT ? crossEntropy(z, delta, n, (int)stored(a, a.y, row, 0)) : eachOutput(a, z, delta, n, row);
  if (lane() == 0) ((Score*)a.scores)[row] = s;
}

KERNEL(score) {
  const Layer last = a.layers[a.count - 1];
  for (Index row = blockIdx.x * WARPS + warp(); row < a.rows; row += gridDim.x * WARPS)
    scoreRow(a, last.output + row * last.outputStride, last.delta + row * last.columns, last.out, row);
}

// addScores is one block. A training batch whose loss is not finite stops all later updates.
KERNEL(addScores) {
  Score s = {0, 0, 0};
  eachIndex(a.rows, [&](Index row) {
    const Score own = ((const Score*)a.scores)[row];
    s.loss += own.loss, s.correct += own.correct, s.squaredError += own.squaredError;
  });
  const double loss = blockSum(s.loss), correct = blockSum(s.correct), squaredError = blockSum(s.squaredError);
  Tally& t = *a.tally;
  if (threadIdx.x > 0 || t.failed) return;
  t.loss += loss, t.correct += correct, t.squaredError += squaredError;
  if (a.training) t.failed = !isFinite(loss), t.sound += isFinite(loss);
}
