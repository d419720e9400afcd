// The activations. The backward pass keeps a unit's output, or for GELU its sum, and works the slope out from that.

INLINE T sigmoid(T z) { return 1 / (1 + exp(-z)); }
INLINE T normalBelow(T z) { return (1 + erf(z * (T)0.70710678118654752)) / 2; }

// activated keeps NaN as NaN.
INLINE T activated(int activation, T z) {
  if (activation == RELU) return z < 0 ? 0 : z;
  if (activation == CRELU) return z < 0 ? 0 : z > 1 ? 1 : z;
  if (activation == IDENTITY) return z;
  if (activation == SIGMOID) return sigmoid(z);
  if (activation == TANH) return tanh(z);
  return z * normalBelow(z);
}

INLINE T slopeAt(int activation, T kept) {
  if (activation == RELU) return kept > 0;
  if (activation == CRELU) return kept > 0 && kept < 1;
  if (activation == IDENTITY) return 1;
  if (activation == SIGMOID) return kept * (1 - kept);
  if (activation == TANH) return 1 - kept * kept;
  return normalBelow(kept) + kept * exp(-kept * kept / 2) * (T)0.39894228040143268;
}

// storeOutputs stores the outputs of four sums, and what the backward pass keeps. Units past the first `used` are
// padding.
template <class Value> INLINE void storeOutputs(int activation, Quad sums, int used, Value* output, Value* kept) {
  if (activation == GELU) store(kept, sums);
#pragma unroll
  for (int e = 0; e < 4; e++) sums.at[e] = e < used ? activated(activation, sums.at[e]) : 0;
  store(output, sums);
}

// gated turns the loss's derivatives by four outputs into those by their sums, which are the units' deltas.
INLINE Quad gated(int activation, Quad derivatives, const Quad& kept) {
#pragma unroll
  for (int e = 0; e < 4; e++) derivatives.at[e] *= slopeAt(activation, kept.at[e]);
  return derivatives;
}
