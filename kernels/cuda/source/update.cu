// From the parts of a gradient to new weights. In these kernels the grid's second dimension deals out the layers.

INLINE Quad sumOfParts(const T* parts, int count, Index stride) {
  Quad sum = {};
#pragma unroll 8
  for (int part = 0; part < count; part++) sum += load(parts + part * stride);
  return sum;
}

// A Place is where an element lies among a layer's matrices.
struct Place {
  int variant;
  Index element;

  INLINE Place(const Layer& layer, Index i) : variant(0), element(i) {
    if (layer.variants == 1) return;
    variant = i / matrixSize(layer);
    element = i - variant * matrixSize(layer);
  }
};

// gradientAt returns quad i of a layer's gradient. After a pass, that is still in parts.
INLINE Quad gradientAt(const Argument& a, const Layer& layer, Index i, const Place& place) {
  if (a.inParts && place.element < layer.columns) {
    const T* parts = layer.biasParts + (Index)place.variant * a.strips * layer.columns + place.element;
    return sumOfParts(parts, layer.biasParts ? a.strips : 0, layer.columns);
  }
  if (a.inParts && layer.splits > 1) return sumOfParts(layer.parts + i, layer.splits, layer.variants * matrixSize(layer));
  return load(a.gradient + layer.offset + i);
}

// eachLearning calls visit(layer, quads) for the block's layers that are not frozen.
template <class Visit> INLINE void eachLearning(const Argument& a, Visit visit) {
  for (int l = blockIdx.y; l < a.learningCount; l += gridDim.y) {
    const Layer layer = a.learning[l];
    if (!layer.frozen) visit(layer, layer.variants * matrixSize(layer) / 4);
  }
}

INLINE double squaresOf(const Quad& x) {
  double sum = 0;
#pragma unroll
  for (int e = 0; e < 4; e++) sum += (double)x.at[e] * x.at[e];
  return sum;
}

// total adds up the parts. For clipping, it also leaves each block's sum of squares.
KERNEL(total) {
  double squares = 0;
  eachLearning(a, [&](const Layer& layer, Index quads) {
    eachIndex(quads, [&](Index quad) {
      const Quad sum = gradientAt(a, layer, 4 * quad, Place(layer, 4 * quad));
      store(a.gradient + layer.offset + 4 * quad, sum);
      if (a.clip > 0) squares += squaresOf(sum);
    });
  });
  if (a.clip == 0) return;
  eachIndex(blockIdx.y == 0 ? a.sparse.size / 4 : 0, [&](Index quad) {
    if (isLive(a.sparse, a.gradient + a.size, 4 * quad)) squares += squaresOf(load(a.gradient + 4 * quad));
  });
  squares = blockSum(squares);
  if (threadIdx.x == 0) a.squares[blockIdx.y * gridDim.x + blockIdx.x] = squares;
}

// gradientNorm is one block. It leaves the norm in the first of the squares, and stops all later updates if that is not finite.
KERNEL(gradientNorm) {
  double squares = 0;
  eachIndex(a.squareCount, [&](Index i) { squares += a.squares[i]; });
  squares = blockSum(squares);
  if (threadIdx.x > 0) return;
  a.squares[0] = sqrt(squares);
  if (isFinite(squares) || a.tally->failed) return;
  a.tally->failed = 1;
  a.tally->sound--;
}

// update also renews a copy of the weights that is in bf16.
MEMORY_KERNEL(update) {
  if (a.tally->failed) return;
  eachLearning(a, [&](const Layer& layer, Index quads) {
    const Updater updater = updaterOf(a, layer);
    const T biasLimit = layer.biasLimit, limit = layer.limit;
    eachIndex(quads, [&](Index quad) {
      const Index i = 4 * quad;
      const Place place(layer, i);
      State state(a, a.rule, layer.offset + i);
      updater.apply(a.rule, state, gradientAt(a, layer, i, place), place.element < layer.columns ? biasLimit : limit);
      state.save(a, a.rule, layer.offset + i);
      if (sizeof(Stored) != sizeof(T)) store(layer.read + i, state.w);
    });
  });
}

// adapted returns an element of the product of a layer's pair of adapters.
INLINE T adapted(const Argument& a, const Layer& layer, Index input, int unit) {
  const Layer &down = a.learning[layer.adapter], &up = a.learning[layer.adapter + 1];
  const T *left = a.w + down.offset + (1 + input) * down.columns, *right = a.w + up.offset + up.columns + unit;
  T sum = 0;
  for (int k = 0; k < up.in; k++) sum += left[k] * right[(Index)k * up.columns];
  return sum;
}

// view makes the dense weights as a pass reads them: with any shared variant and adapter, and on their grid.
KERNEL(view) {
  for (int l = blockIdx.y; l < a.count; l += gridDim.y) {
    const Layer layer = a.layers[l];
    const Index chosen = layer.depth > 0 ? (layer.variants - layer.sharedVariant) * matrixSize(layer) : 0;
    eachIndex(chosen, [&](Index i) {
      const Index element = Place(layer, i).element;
      const bool bias = element < layer.columns;
      T w = a.base[layer.offset + i];
      if (layer.sharedVariant) w += a.base[layer.offset + chosen + element];
      if (layer.adapter >= 0 && !bias) w += adapted(a, layer, element / layer.columns - 1, element % layer.columns);
      if (layer.scale > 0) w = whole(layer, w, bias) * (T)(1 / (bias ? layer.biasScale : layer.scale));
      storeOne(layer.read + i, w);
    });
  }
}
