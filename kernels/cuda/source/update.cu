// From the parts of a gradient to new weights. In these kernels the grid's second dimension deals out the layers.

INLINE Quad sumOfParts(const T* parts, int count, int stride) {
  Quad sum = {};
#pragma unroll 4
  for (int part = 0; part < count; part++) sum += load(parts + (Index)part * stride);
  return sum;
}

// A Place is where a quad lies among a layer's matrices.
struct Place {
  unsigned variant, quad;

  INLINE Place(const Layer& layer, unsigned i) : variant(0), quad(i) {
    if (layer.variants == 1) return;
    const unsigned quads = matrixSize(layer) / 4;
    variant = i / quads;
    quad = i % quads;
  }

  INLINE bool isBias(const Layer& layer) const { return quad < layer.columns / 4u; }
};

// gradientAt returns the quad from element i of a layer's gradient. After a pass, that is still in parts.
INLINE Quad gradientAt(const Argument& a, const Layer& layer, Index i, const Place& place) {
  const bool isBias = place.isBias(layer);
  if (!a.inParts || (!isBias && layer.splits == 1)) return load(a.gradient + layer.offset + i);
  const T* biasParts = layer.biasParts + (Index)place.variant * a.strips * layer.columns + 4 * place.quad;
  const int count = !isBias ? layer.splits : layer.biasParts ? a.strips : 0;
  return sumOfParts(isBias ? biasParts : layer.parts + i, count,
                    isBias ? layer.columns : layer.variants * (int)matrixSize(layer));
}

// eachLearning calls visit(layer, quads) for the block's layers that are not frozen.
template <class Visit> INLINE void eachLearning(const Argument& a, Visit visit) {
#pragma unroll 1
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
      const Quad sum = gradientAt(a, layer, 4 * quad, Place(layer, quad));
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

// gradientNorm is one block. It leaves the norm in the first of the squares, and stops all later updates if that is not
// finite.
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
  const Updater step = updaterOf(a);
  eachLearning(a, [&](const Layer& layer, Index quads) {
    const Updater updater = step.forLayer(a.steps->coefficients, layer.decay, layer.start);
    const T biasLimit = layer.biasLimit, limit = layer.limit;
    eachIndex((unsigned)quads, [&](unsigned quad) {
      const Index i = 4 * (Index)quad;
      const Place place(layer, quad);
      const Quad gradient = gradientAt(a, layer, i, place);
      State state(a, a.rule, layer.offset + i);
      updater.apply(a.rule, state, gradient, place.isBias(layer) ? biasLimit : limit);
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
      const Index element = 4 * (Index)Place(layer, i / 4).quad + i % 4;
      const bool bias = element < layer.columns;
      T w = a.base[layer.offset + i];
      if (layer.sharedVariant) w += a.base[layer.offset + chosen + element];
      if (layer.adapter >= 0 && !bias) w += adapted(a, layer, element / layer.columns - 1, element % layer.columns);
      if (layer.scale > 0) w = whole(layer, w, bias) * (T)(1 / (bias ? layer.biasScale : layer.scale));
      storeOne(layer.read + i, w);
    });
  }
}
