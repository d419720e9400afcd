// The order of the data, as package data works it out on the host. With it, a batch is a few numbers.

typedef unsigned long long Word;

INLINE Word mix(Word a, Word b) {
  Word x = a * 0xd1342543de82ef95ull + (b + 1) * 0x9e3779b97f4a7c15ull;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  x = (x ^ x >> 27) * 0x94d049bb133111ebull;
  return x ^ x >> 31;
}

// permuted applies a keyed bijection of the next power of two, until the result is below n. Only its low bits count.
INLINE int permuted(unsigned x, int n, Word key) {
  const int width = max(32 - __clz(n - 1), 4), shift = (width + 1) / 2;
  const unsigned mask = (1u << width) - 1;
  do {
#pragma unroll
    for (int round = 0; round < 4; round++) {
      x = (x + (unsigned)key) * 0x7f4a7c15u & mask;
      x ^= x >> shift;
      key = key << 16 | key >> 48;
    }
  } while (x >= (unsigned)n);
  return x;
}

INLINE int shuffled(const Shuffle& order, int position) {
  if (order.window == 0) return position;
  if (order.rows <= order.window) return permuted(position, order.rows, order.key);
  const int first = position / order.window * order.window, wholeBlocks = order.rows / order.block;
  const int i = first + permuted(position - first, min(order.window, order.rows - first), mix(order.key, first));
  if (i >= wholeBlocks * order.block) return i;
  return permuted(i / order.block, wholeBlocks, order.key) * order.block + i % order.block;
}

// rowAt returns the row of the data at a position of a step's batch.
INLINE int rowAt(const Step& step, int position) {
  const int i = shuffled(step.order, step.order.start + position);
  return step.numbers ? step.numbers[i] : i;
}

// sortedRowAt is rowAt, once the batch is in the order of its variants.
INLINE int sortedRowAt(const Argument& a, const Step& step, int position) {
  return a.byVariant ? a.byVariant[position].item : rowAt(step, position);
}
