template <> struct Curve<SILU> {
  static INLINE T at(T z) { return z * sigmoid(z); }

  static INLINE T slope(T z) {
    const T p = sigmoid(z);
    return p + z * p * (1 - p);
  }
};
