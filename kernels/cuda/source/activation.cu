// Applying the curves.

INLINE T activated(int activation, T z) {
  return choose<ACTIVATIONS>(activation, [&](auto i) { return Curve<decltype(i)::value>::at(z); });
}

INLINE T slopeAt(int activation, T kept) {
  return choose<ACTIVATIONS>(activation, [&](auto i) { return Curve<decltype(i)::value>::slope(kept); });
}

// storeOutputs stores the outputs of four sums, and what the backward pass keeps. Units past the first `used` are
// padding.
template <class Value> INLINE void storeOutputs(int activation, Quad sums, int used, Value* output, Value* kept) {
  if (KEEPS_SUM >> activation & 1) store(kept, sums);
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
