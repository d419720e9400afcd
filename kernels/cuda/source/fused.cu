// For a narrow network: one kernel that gathers a tile of rows and takes it forward and back
// through all layers, in shared memory. The block stages each layer's weights in turn, and each
// warp has ROWS rows of its own. Activations and deltas also go to memory, for the gradient kernel.

// stage pads each row by one, so that reading a column meets no bank twice.
INLINE void stage(const Argument& a, const Layer& layer) {
  __syncthreads();
#pragma unroll 8
  for (int i = threadIdx.x; i < (layer.in + 1) * layer.columns; i += THREADS) shared[i + i / layer.columns] = a.read[layer.offset + i];
  __syncthreads();
}

// sweep sets to[r][j] = finish(r, j, sum over k of from[r][k] shared[k kStep + j jStep]). A lane takes two j at once.
template <int ROWS, class Finish> INLINE void sweep(T* to, const T* from, int stride, int depth, int width, int kStep, int jStep, Finish finish) {
  for (int j = lane(); j < width; j += 2 * LANES) {
    const int second = j + LANES < width ? j + LANES : j;
    T sums[ROWS][2] = {};
#pragma unroll 4
    for (int k = 0; k < depth; k++) {
      const T p = shared[k * kStep + j * jStep], q = shared[k * kStep + second * jStep];
#pragma unroll
      for (int r = 0; r < ROWS; r++) sums[r][0] += from[r * stride + k] * p, sums[r][1] += from[r * stride + k] * q;
    }
#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      to[r * stride + j] = finish(r, j, sums[r][0]);
      if (second > j) to[r * stride + second] = finish(r, second, sums[r][1]);
    }
  }
}

template <int ROWS> INLINE void throughAllLayers(const Argument& a) {
  // The buffers have room for whole tiles, so rows past the batch are computed and never used.
  const Index first = ((Index)blockIdx.x * WARPS + warp()) * ROWS;
  T *from = shared + a.room + warp() * 2 * ROWS * a.widest, *to = from + ROWS * a.widest;
  const auto swap = [&] {
    T* last = from;
    from = to, to = last;
  };
  Layer layer = a.layers[0];
  for (int r = 0; r < ROWS; r++)
    for (int k = lane(); k < layer.in; k += LANES)
      from[r * a.widest + k] = layer.input[(first + r) * layer.depth + k] = first + r < a.rows ? scaled(a, a.x, first + r, k) : 0;

  for (int l = 0; l < a.count; l++, swap()) {
    layer = a.layers[l];
    if (lane() < ROWS) from[lane() * a.widest + layer.in] = 1;
    stage(a, layer);
    sweep<ROWS>(to, from, a.widest, layer.in + 1, layer.out, layer.columns + 1, 1,
                [&](int r, int unit, T z) { return finishForward(a, layer, l < a.count - 1, first + r, unit, z); });
  }
  __syncwarp();
  for (int r = 0; r < ROWS && first + r < a.rows; r++) {
    scoreRow(a, from + r * a.widest, to + r * a.widest, layer.out, first + r);
    for (int j = lane(); j < layer.out; j += LANES) layer.delta[(first + r) * layer.columns + j] = to[r * a.widest + j];
  }
  for (int l = a.count - 1; l > a.lowest && a.training; l--) {
    const Layer next = a.layers[l];
    layer = a.layers[l - 1];
    swap();
    stage(a, next);
    sweep<ROWS>(to, from, a.widest, next.out, next.in, 1, next.columns + 1,
                [&](int r, int unit, T sum) { return finishBackward(layer, (first + r) * layer.columns + unit, sum); });
  }
}

KERNEL(fusedFew) { throughAllLayers<1>(a); }
KERNEL(fusedMany) { throughAllLayers<MANY_ROWS>(a); }
