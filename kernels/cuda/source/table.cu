// A sparse first layer. The host lists each row's bags as well as each bag's rows, so a gradient is gathered, and nothing is cleared.

// sumOfBag is a unit of a bag's sum, of the rows as they are read. On a grid it adds whole numbers, so that a sum of 0 is exact.
INLINE T sumOfBag(const Argument& a, const Layer& layer, Index bag, int unit) {
  const Sparse& s = a.sparse;
  const T* column = a.base + unit;
  T sum = layer.scale == 0 ? column[0] : whole(layer, column[0], true) * (layer.scale / layer.biasScale);
  for (int k = s.bags.starts[bag]; k < s.bags.starts[bag + 1]; k++) {
    const int input = s.bags.index[k];
    const T w = column[(Index)(1 + input) * s.columns] + (s.sharedRows ? column[(Index)(1 + s.inputs + input % s.sharedRows) * s.columns] : 0);
    sum += (s.bags.values ? s.bags.values[k] : 1) * (layer.scale == 0 ? w : whole(layer, w, false));
  }
  return layer.scale == 0 ? sum : sum * (T)(1 / layer.scale);
}

// lookUp is forward for the table. With a join, it leaves each unit's partial derivative in the errors.
KERNEL(lookUp) {
  const Sparse& s = a.sparse;
  const Layer layer = a.layers[0];
  const int each = layer.out / s.bagsInARow;
  eachIndex((Index)a.rows * layer.out, [&](Index i) {
    const Index bag = i / each, row = i / layer.out;
    const int unit = i % each;
    T z = sumOfBag(a, layer, bag, unit), slope, otherSlope;
    if (s.join == PLAIN) {
      finishForward(a, layer, a.count > 1, row, i % layer.out, z);
      return;
    }
    const T y = activated(a.activation, z, slope), other = activated(a.activation, s.join == SQUARED ? z : sumOfBag(a, layer, bag, unit + each), otherSlope);
    layer.output[row * layer.outputStride + i % layer.out] = y * other, layer.slope[row * layer.columns + i % layer.out] = 1;
    s.errors[bag * s.columns + unit] = slope * other * (s.join == SQUARED ? 2 : 1);
    if (s.join == PAIRWISE) s.errors[bag * s.columns + unit + each] = otherSlope * y;
  });
}

// spread gives each bag its delta.
KERNEL(spread) {
  const Sparse& s = a.sparse;
  const Layer layer = a.layers[0];
  const int each = layer.out / s.bagsInARow;
  eachIndex((Index)a.rows * s.bagsInARow * s.width, [&](Index i) {
    const Index bag = i / s.width, unit = i % s.width;
    T& error = s.errors[bag * s.columns + unit];
    error = (s.join == PLAIN ? 1 : error) * layer.delta[bag / s.bagsInARow * layer.columns + bag % s.bagsInARow * each + unit % each];
  });
}

// sumLists has a block take a warp's width of a list at a time. Its warps share the entries, since common rows have thousands.
INLINE void sumLists(const Sparse& s, const Lists& lists, Index n, const T* from, T* into) {
  const int across = (s.columns + LANES - 1) / LANES;
  for (Index task = blockIdx.x; task < n * across; task += gridDim.x) {
    const Index list = task / across;
    const int column = task % across * LANES + lane();
    T sum = 0;
#pragma unroll 4
    for (int k = lists.starts[list] + warp(); k < lists.starts[list + 1] && column < s.columns; k += WARPS)
      sum += (lists.values ? lists.values[k] : 1) * from[(Index)lists.index[k] * s.columns + column];
    shared[threadIdx.x] = sum;
    __syncthreads();
    if (warp() == 0 && column < s.columns) {
      for (int i = 1; i < WARPS; i++) sum += shared[i * LANES + lane()];
      into[list * s.columns + column] = sum;
    }
    __syncthreads();
  }
}

// The gradients of the touched rows lie end to end, where the table's would be.
KERNEL(ownRows) { sumLists(a.sparse, a.sparse.byRow, a.sparse.counts[OWN], a.sparse.errors, a.gradient); }

KERNEL(sharedRows) {
  const Sparse& s = a.sparse;
  sumLists(s, s.byShared, s.counts[TOUCHED] - s.counts[OWN], a.gradient, a.gradient + (Index)s.counts[OWN] * s.columns);
}

// updateTable gives a warp a row at a time.
KERNEL(updateTable) {
  if (a.tally->failed) return;
  const Sparse& s = a.sparse;
  const Layer layer = a.layers[0];
  const Updater updater(a, layer);
  const int touched = s.counts[TOUCHED];
  for (Index i = blockIdx.x * WARPS + warp(); i < (s.lazy ? touched : 1 + s.inputs + s.sharedRows); i += gridDim.x * WARPS) {
    const Index row = s.lazy ? s.touched[i] : i;
    int slot = s.lazy ? i : 0;
    for (int end = s.lazy ? 0 : touched; slot < end;) {
      const int middle = (slot + end) / 2;
      if (s.touched[middle] < row) slot = middle + 1;
      else end = middle;
    }
    const T* gradient = slot < touched && s.touched[slot] == row ? a.gradient + (Index)slot * s.columns : nullptr;
    int nonzeros = 0;
    for (int j = lane(); j < s.columns && s.lazy; j += LANES) nonzeros += gradient[j] != 0;
    if (s.lazy && warpSum(nonzeros) == 0) continue;
    const T limit = row == 0 ? layer.biasLimit : row > s.inputs ? s.sharedLimit : layer.limit;
    for (int j = lane(); j < s.columns; j += LANES) updater.apply(a, row * s.columns + j, gradient ? gradient[j] : 0, limit);
  }
}
