// The losses that treat each output z separately, for its target y.

// A Term is an output's loss, the loss's slope, and the prediction that the output stands for.
struct Term {
  T loss, slope, predicted;
};

// Each entry of the registry but XENT needs an Error.
template <int LOSS> struct Error;

template <> struct Error<MSE> {
  static INLINE Term at(T z, T y) { return {(z - y) * (z - y), 2 * (z - y), z}; }
};

template <> struct Error<BCE> {
  static INLINE Term at(T z, T y) {
    const T p = sigmoid(z);
    return {max(z, (T)0) - z * y + log1p(exp(-fabs(z))), p - y, p};
  }
};

template <> struct Error<SIGMOID_MSE> {
  static INLINE Term at(T z, T y) {
    const T p = sigmoid(z);
    return {(p - y) * (p - y), 2 * p * (1 - p) * (p - y), p};
  }
};
