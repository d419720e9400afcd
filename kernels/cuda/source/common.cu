// What all kernels share. Each runs in blocks of THREADS, and none uses atomics, so results repeat exactly.
// shared.go declares T, the constants and the structs.

#define KERNEL(name) extern "C" __global__ __launch_bounds__(THREADS, 1) void name(const Argument a)
#define INLINE __device__ __forceinline__

typedef long long Index;

extern __shared__ __align__(16) T shared[];

INLINE int lane() { return threadIdx.x % LANES; }
INLINE int warp() { return threadIdx.x / LANES; }
INLINE bool isFinite(double x) { return x - x == 0; }

// eachIndex deals [0, n) among the threads of the grid.
template <class Visit> INLINE void eachIndex(Index n, Visit visit) {
  for (Index i = (Index)blockIdx.x * THREADS + threadIdx.x; i < n; i += (Index)gridDim.x * THREADS) visit(i);
}

// acrossWarp gives every lane the combination of all lanes' values.
template <class Value, class Combine> INLINE Value acrossWarp(Value x, Combine combine) {
  for (int distance = LANES / 2; distance > 0; distance /= 2) x = combine(x, __shfl_xor_sync(0xffffffffu, x, distance));
  return x;
}

template <class Value> INLINE Value warpSum(Value x) {
  return acrossWarp(x, [](Value p, Value q) { return p + q; });
}

// blockSum gives every thread the sum of all threads' values. It uses WARPS doubles of shared memory.
INLINE double blockSum(double x) {
  double* sums = (double*)shared;
  x = warpSum(x);
  __syncthreads();
  if (lane() == 0) sums[warp()] = x;
  __syncthreads();
  double total = 0;
  for (int i = 0; i < WARPS; i++) total += sums[i];
  return total;
}

// stored returns an element of the batch's row, as it is in the table.
INLINE double stored(const Argument& a, const Table& t, int row, int column) {
  const Index i = ((const int*)(a.step + 1))[row] * t.stride + column;
  if (t.element == UINT8) return ((const unsigned char*)t.bytes)[i];
  if (t.element == FLOAT32) return ((const float*)t.bytes)[i];
  return ((const double*)t.bytes)[i];
}

INLINE T scaled(const Argument& a, const Table& t, int row, int column) {
  return (T)((stored(a, t, row, column) - t.centre[column]) * t.scale[column]);
}

INLINE T sigmoid(T z) { return 1 / (1 + exp(-z)); }

// activated returns an activation's value, and sets its slope. NaN stays NaN.
INLINE T activated(int activation, T z, T& slope) {
  T y = z;
  switch (slope = 1, activation) {
  case RELU:
    y = z < 0 ? 0 : z, slope = z > 0;
    break;
  case CRELU:
    y = z < 0 ? 0 : z > 1 ? 1 : z, slope = z > 0 && z < 1;
    break;
  case SIGMOID:
    y = sigmoid(z), slope = y * (1 - y);
    break;
  case TANH:
    y = tanh(z), slope = 1 - y * y;
    break;
  case GELU:
    const T below = (1 + erf(z * (T)0.70710678118654752)) / 2;
    y = z * below, slope = below + z * exp(-z * z / 2) * (T)0.39894228040143268;
  }
  return y;
}

// finishForward stores a unit's output, and its slope if it is hidden. It returns the output.
INLINE T finishForward(const Argument& a, const Layer& layer, bool hidden, Index row, int unit, T z) {
  T slope;
  const T y = activated(hidden ? a.activation : IDENTITY, z, slope);
  if (hidden) layer.slope[row * layer.columns + unit] = slope;
  return layer.output[row * layer.outputStride + unit] = y;
}

// within keeps x within plus and minus a limit, if that is not 0.
INLINE T within(T x, T limit) { return limit == 0 ? x : x < -limit ? -limit : x > limit ? limit : x; }

// whole returns a weight or a bias as a number of steps of its layer's grid.
INLINE T whole(const Layer& layer, T x, bool bias) {
  return rint(within(x, bias ? layer.biasReadLimit : layer.readLimit) * (T)(bias ? layer.biasScale : layer.scale));
}

// rounded returns it on the grid, if there is one.
INLINE T rounded(const Layer& layer, T x, bool bias) {
  return layer.scale == 0 ? x : whole(layer, x, bias) * (1 / (T)(bias ? layer.biasScale : layer.scale));
}

// A Variant is the rows of the batch that use one of a layer's matrices, and where that is.
struct Variant {
  Index first, offset;
  int rows;

  INLINE Variant(const Argument& a, const Layer& layer, int i)
      : first(0), offset(layer.offset + (Index)i * layer.depth * layer.columns), rows(a.rows) {
    if (layer.variants > 1 && i < layer.variants - layer.sharedVariant) first = a.bounds[i], rows = a.bounds[i + 1] - first;
  }
};

// finishBackward stores and returns element i of a hidden layer's delta, given the derivative by its output.
INLINE T finishBackward(const Layer& layer, Index i, T derivative) { return layer.delta[i] = derivative * layer.slope[i]; }
