// Applying the curves.

INLINE T activated(int activation, T z) {
  return choose<ACTIVATIONS>(activation, [&](auto i) { return Curve<decltype(i)::value>::at(z); });
}

INLINE T slopeAt(int activation, T kept) {
  return choose<ACTIVATIONS>(activation, [&](auto i) { return Curve<decltype(i)::value>::slope(kept); });
}

// storeOutputs stores the outputs of four sums, and what the backward pass keeps. Units past the first `used` are
// padding. A layer that drops keeps its slopes times the mask, except with ReLU, whose outputs show both.
template <class Value>
INLINE void storeOutputs(int activation, Quad sums, int used, const Mask& mask, Value* output, Value* kept) {
  const bool keepsSum = KEEPS_SUM >> activation & 1, drops = mask.scale != 0;
  if (keepsSum && !drops) store(kept, sums);
  Quad slopes = {};
#pragma unroll
  for (int e = 0; e < 4; e++) {
    const T sum = sums.at[e];
    sums.at[e] = e < used ? activated(activation, sum) : 0;
    if (!drops) continue;
    const T factor = mask.factor(e);
    slopes.at[e] = factor * slopeAt(activation, keepsSum ? sum : sums.at[e]);
    sums.at[e] *= factor;
  }
  if (drops && activation != RELU) store(kept, slopes);
  store(output, sums);
}

// gated turns the loss's derivatives by four outputs into those by their sums, which are the units' deltas.
// The scale is the layer's keptScale.
INLINE Quad gated(int activation, Quad derivatives, const Quad& kept, T scale) {
#pragma unroll
  for (int e = 0; e < 4; e++) {
    if (scale == 0) derivatives.at[e] *= slopeAt(activation, kept.at[e]);
    else derivatives.at[e] *= activation == RELU ? (kept.at[e] > 0) * scale : kept.at[e];
  }
  return derivatives;
}
