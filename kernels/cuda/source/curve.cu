// The activations. The backward pass keeps a unit's output, or else its sum, and works the slope out from that.

INLINE T sigmoid(T z) { return 1 / (1 + exp(-z)); }

// A Curve has an activation's value, which keeps NaN as NaN, and its slope. Each entry of the registry needs one.
template <int ACTIVATION> struct Curve;

template <> struct Curve<RELU> {
  static INLINE T at(T z) { return z < 0 ? 0 : z; }
  static INLINE T slope(T y) { return y > 0; }
};

template <> struct Curve<CRELU> {
  static INLINE T at(T z) { return z < 0 ? 0 : z > 1 ? 1 : z; }
  static INLINE T slope(T y) { return y > 0 && y < 1; }
};

template <> struct Curve<IDENTITY> {
  static INLINE T at(T z) { return z; }
  static INLINE T slope(T) { return 1; }
};

template <> struct Curve<SIGMOID> {
  static INLINE T at(T z) { return sigmoid(z); }
  static INLINE T slope(T y) { return y * (1 - y); }
};

template <> struct Curve<TANH> {
  static INLINE T at(T z) { return tanh(z); }
  static INLINE T slope(T y) { return 1 - y * y; }
};

template <> struct Curve<GELU> {
  static INLINE T normalBelow(T z) { return (1 + erf(z * (T)0.70710678118654752)) / 2; }
  static INLINE T at(T z) { return z * normalBelow(z); }
  static INLINE T slope(T z) { return normalBelow(z) + z * exp(-z * z / 2) * (T)0.39894228040143268; }
};
