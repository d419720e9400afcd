// What all kernels share. No sum of floats depends on timing, so results repeat exactly.
// declare.go writes the constants, the structs, and two types: T, of sums and weights, and Stored, of activations.

// A KERNEL runs in blocks of THREADS.
#define KERNEL(name) extern "C" __global__ __launch_bounds__(THREADS, 1) void name(const Argument a)
// A MEMORY_KERNEL mostly waits for memory, so it keeps to few registers, and several blocks share a multiprocessor.
#define MEMORY_KERNEL(name) \
  extern "C" __global__ __launch_bounds__(THREADS, sizeof(T) == 4 ? 3 : 1) void name(const Argument a)
// A LARGE_KERNEL may have blocks that fill a multiprocessor, so that its L1 cache serves one part of the work.
#define LARGE_KERNEL(name) extern "C" __global__ __launch_bounds__(LARGE_THREADS, 1) void name(const Argument a)
#define INLINE __device__ __forceinline__

typedef long long Index;
constexpr unsigned ALL_LANES = 0xffffffffu;

extern __shared__ __align__(16) T shared[];

INLINE int lane() { return threadIdx.x % LANES; }
INLINE int warp() { return threadIdx.x / LANES; }
INLINE bool isFinite(double x) { return x - x == 0; }
INLINE constexpr int ceiling(int n, int unit) { return (n + unit - 1) / unit; }

template <int N> struct Constant {
  static constexpr int value = N;
};

// choose returns visit(Constant<which>), for an entry of a registry that has COUNT.
template <int COUNT, int I = 0, class Visit> INLINE auto choose(int which, Visit visit) {
  if constexpr (I < COUNT - 1)
    if (which != I) return choose<COUNT, I + 1>(which, visit);
  return visit(Constant<I>());
}

// A Quad is four neighbours in a row, which move as one vector.
struct alignas(16) Quad {
  T at[4];

  INLINE void operator+=(const Quad& other) {
#pragma unroll
    for (int e = 0; e < 4; e++) at[e] += other.at[e];
  }
};

INLINE Quad load(const T* from) { return *(const Quad*)from; }
INLINE void store(T* to, const Quad& x) { *(Quad*)to = x; }
INLINE void storeOne(T* to, T x) { *to = x; }

// A BF16 is the high half of a float.
INLINE void storeOne(BF16* to, float x) { *to = packBF16(x, 0); }

struct alignas(8) BF16Quad {
  unsigned pairs[2];
};

INLINE Quad load(const BF16* from) {
  const BF16Quad halves = *(const BF16Quad*)from;
  Quad x;
#pragma unroll
  for (int e = 0; e < 4; e++)
    x.at[e] = __uint_as_float(e % 2 ? halves.pairs[e / 2] & 0xffff0000 : halves.pairs[e / 2] << 16);
  return x;
}

INLINE void store(BF16* to, const Quad& x) {
  *(BF16Quad*)to = {{packBF16(x.at[0], x.at[1]), packBF16(x.at[2], x.at[3])}};
}

// eachIndex deals [0, n) among the threads of the grid's first dimension.
template <class Count, class Visit> INLINE void eachIndex(Count n, Visit visit) {
  typedef decltype(n + 0u) Position; // of 32 bits if n is, which saves registers
#pragma unroll 1
  for (Position i = (Position)blockIdx.x * THREADS + threadIdx.x; i < (Position)n; i += gridDim.x * THREADS) visit(i);
}

// eachQuad deals the quads of a matrix in the same way, and calls visit(row, first column).
template <class Visit> INLINE void eachQuad(int rows, int columns, Visit visit) {
  const unsigned across = columns / 4, first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
  const unsigned rowStep = step / across, quadStep = step % across;
  unsigned quad = first % across;
  for (Index row = first / across; row < rows; row += rowStep) {
    visit(row, 4 * (int)quad);
    quad += quadStep;
    if (quad >= across) {
      quad -= across;
      row++;
    }
  }
}

// across gives each of GROUP neighbouring lanes the combination of their values.
template <int GROUP, class Value, class Combine> INLINE Value across(Value x, Combine combine) {
#pragma unroll
  for (int distance = GROUP / 2; distance > 0; distance /= 2) x = combine(x, __shfl_xor_sync(ALL_LANES, x, distance));
  return x;
}

template <int GROUP, class Value> INLINE Value sumAcross(Value x) {
  return across<GROUP>(x, [](Value p, Value q) { return p + q; });
}

// blockSum gives every thread the sum of all threads' values. It uses WARPS doubles of shared memory.
INLINE double blockSum(double x) {
  double* sums = (double*)shared;
  x = sumAcross<LANES>(x);
  __syncthreads();
  if (lane() == 0) sums[warp()] = x;
  __syncthreads();
  double total = 0;
  for (int i = 0; i < WARPS; i++) total += sums[i];
  return total;
}

// within keeps x within plus and minus a limit, if that is not 0.
INLINE T within(T x, T limit) { return limit == 0 ? x : x < -limit ? -limit : x > limit ? limit : x; }

// whole returns a weight or a bias as a number of steps of its layer's grid.
INLINE T whole(const Layer& layer, T x, bool bias) {
  return rint(within(x, bias ? layer.biasReadLimit : layer.readLimit) * (T)(bias ? layer.biasScale : layer.scale));
}

// matrixSize returns the elements of one of a layer's variants.
INLINE Index matrixSize(const Layer& layer) { return (Index)(1 + layer.depth) * layer.columns; }

// A Variant is the rows of the batch that use one of a layer's matrices, and where that matrix starts in the layer.
struct Variant {
  Index first, offset;
  int rows;

  INLINE Variant(const Argument& a, const Layer& layer, int i) : first(0), offset(i * matrixSize(layer)), rows(a.rows) {
    if (layer.variants == 1 || i == layer.variants - layer.sharedVariant) return;
    first = a.bounds[i];
    rows = a.bounds[i + 1] - first;
  }
};

// isLive reports whether an element of a gradient holds a value. The table's untouched rows do not, and count as zero.
INLINE bool isLive(const Sparse& table, const T* touched, Index i) {
  return i >= table.size || touched[(unsigned)(i / 4) / (unsigned)(table.columns / 4)] != 0;
}
