// A dense layer's three products, with their epilogues fused. A block computes a tile of TILE_ROWS x TILE_COLUMNS.
//
// The file before this one, plain.cu or tiled.cu, supplies multiply(left, right, corner, from, end, fetch, finish). It
// calls finish(i, j, sums, fetch(i, j)) with the sums over k in [from, end) of left[i][k] right[j][k], for four j from
// a multiple of 4 on.

// activationOf returns a hidden layer's. It is a constant, unless the layers differ.
INLINE int activationOf(const Layer& layer) { return ACTIVATION >= 0 ? ACTIVATION : layer.activation; }

INLINE bool isLinear(const Layer& layer) { return layer.activation == IDENTITY && !(DROPS && layer.drops); }

// multiplyTile takes the block's tile, if there is one.
template <class Left, class Right, class Fetch, class Finish>
INLINE void multiplyTile(const Left& left, const Right& right, int tile, int from, int end, Fetch fetch,
                         Finish finish) {
  const int across = ceiling(right.n, TILE_COLUMNS);
  const Corner corner = {tile / across * TILE_ROWS, tile % across * TILE_COLUMNS};
  if (corner.i < left.n) multiply(left, right, corner, from, end, fetch, finish);
}

// forward is output = activation(input W + bias). Here and in backward, the grid's second dimension is the variants.
KERNEL(forward) {
  const Layer& layer = a.layer;
  const Variant v(a, layer, blockIdx.y);
  const T* biases = layer.read + v.offset;
  const Operand<true> inputs = {layer.input + v.first * layer.depth, layer.depth, v.rows};
  const Operand<false> weights = {biases + layer.columns, layer.columns, layer.columns};
  const auto fetch = [&](Index, int unit) { return load(biases + unit); };
  multiplyTile(inputs, weights, blockIdx.x, 0, layer.depth, fetch,
               [&](Index row, int unit, Quad sums, const Quad& bias) {
                 const Index i = (v.first + row) * layer.columns + unit;
                 sums += bias;
                 if (isLinear(layer)) return store(layer.output + i, sums);
                 storeOutputs(activationOf(layer), sums, layer.out - unit, maskAt(a, layer, v.first + row, unit),
                              layer.output + i, layer.kept + i);
               });
}

// backward is delta = (delta' W'ᵀ) ⊙ slope, where ' marks the next layer.
KERNEL(backward) {
  const Layer &layer = a.layer, &next = a.next;
  const Variant v(a, next, blockIdx.y);
  const Operand<true> deltas = {next.delta + v.first * next.columns, next.columns, v.rows};
  const Operand<true> weights = {next.read + v.offset + next.columns, next.columns, next.depth};
  const auto at = [&](Index row, int unit) { return (v.first + row) * layer.columns + unit; };
  const auto fetch = [&](Index row, int unit) { return load(layer.kept + at(row, unit)); };
  multiplyTile(deltas, weights, blockIdx.x, 0, next.columns, fetch,
               [&](Index row, int unit, const Quad& sums, const Quad& kept) {
                 store(layer.delta + at(row, unit),
                       isLinear(layer) ? sums : gated(activationOf(layer), sums, kept, keptScale(a, layer)));
               });
}

// gradient is inputᵀ delta. The grid's second dimension is the variants, each with its rows split into parts.
KERNEL(gradient) {
  const Layer& layer = a.layer;
  const int split = blockIdx.y % layer.splits;
  const Variant v(a, layer, blockIdx.y / layer.splits);
  const Operand<false> inputs = {layer.input, layer.depth, layer.depth};
  const Operand<false> deltas = {layer.delta, layer.columns, layer.columns};
  const int from = v.first + (Index)v.rows * split / layer.splits,
            end = v.first + (Index)v.rows * (split + 1) / layer.splits;
  T* part = layer.parts + split * layer.variants * matrixSize(layer) + v.offset + layer.columns;
  const auto nothing = [](Index, int) { return 0; };
  multiplyTile(inputs, deltas, blockIdx.x, from, end, nothing,
               [&](Index input, int unit, const Quad& sums, int) { store(part + input * layer.columns + unit, sums); });
}
