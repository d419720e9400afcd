// The losses. GROUP neighbouring lanes share a row. Each returns its part of the row's score, and writes its part of
// the delta, which may take the place of the outputs z. A group with no row passes n = 0.

template <int GROUP, class Delta> INLINE Score crossEntropy(const T* z, int n, int target, T weight, Delta* delta) {
  const int member = threadIdx.x % GROUP;
  T largest = -3e38f;
  for (int j = member; j < n; j += GROUP) largest = j == member ? z[j] : max(largest, z[j]);
  largest = across<GROUP>(largest, [](T p, T q) { return max(p, q); });
  T sum = 0;
  int chosen = n;
  for (int j = member; j < n; j += GROUP) {
    sum += exp(z[j] - largest);
    if (z[j] == largest) chosen = min(chosen, j);
  }
  sum = sumAcross<GROUP>(sum);
  chosen = across<GROUP>(chosen, [](int p, int q) { return min(p, q); });
  Score score = {0, 0, 0};
  for (int j = member; j < n; j += GROUP) {
    const T below = z[j] - largest;
    if (j == target) score = {weight * (log(sum) - below), weight * (chosen == target), 0};
    storeOne(delta + j, weight * (exp(below) / sum - (j == target)));
  }
  return score;
}

// eachOutput is the mean over outputs of a loss that treats them separately. Scale is that of the targets.
template <int GROUP, class Delta>
INLINE Score eachOutput(int loss, const T* z, int n, const T* targets, const double* scale, T weight, Delta* delta) {
  const T share = weight / (T)n;
  Score score = {0, 0, 0};
  for (int j = threadIdx.x % GROUP; j < n; j += GROUP) {
    const T output = z[j], target = targets[j];
    const Term term = choose<LOSSES>(loss, [&](auto i) {
      if constexpr (decltype(i)::value == XENT) return Term{};
      else return Error<decltype(i)::value>::at(output, target);
    });
    const double inOwnUnits = (term.predicted - target) / scale[j];
    score.loss += term.loss * share;
    score.correct += (double)weight * ((output > 0) == (target > (T)0.5)) / n;
    score.squaredError += weight * inOwnUnits * inOwnUnits / n;
    storeOne(delta + j, term.slope * share);
  }
  return score;
}

template <int GROUP, class Delta>
INLINE Score scoreRow(const Argument& a, int loss, const T* z, int n, const T* targets, Delta* delta) {
  const T weight = n > 0 ? targets[a.y.padded - 2] : 0;
  if (loss == XENT) return crossEntropy<GROUP>(z, n, n > 0 ? (int)targets[0] : 0, weight, delta);
  return eachOutput<GROUP>(loss, z, n, targets, a.y.scale, weight, delta);
}
