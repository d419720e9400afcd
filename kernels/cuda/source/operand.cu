// An Operand is n vectors, which are rows of a matrix if BY_ROWS, and else its columns.
template <bool BY_ROWS> struct Operand {
  const T* data;
  int stride, n;

  INLINE const T* at(Index i, Index k) const { return data + (BY_ROWS ? i * stride + k : k * stride + i); }
};

// A Corner is the first vector of each operand in a block's tile.
struct Corner {
  int i, j;
};
