// Dropout, as kernels.Dropout defines it. Unless DROPS, it compiles to nothing.
//
// A gathered row of targets ends with the row's weight and its key.

constexpr unsigned UNIT_STEP = 0x9e3779b9u;

INLINE unsigned scramble(unsigned x) {
  x = (x ^ x >> 16) * 0x7feb352du;
  return (x ^ x >> 15) * 0x846ca68bu;
}

INLINE unsigned rowKey(unsigned stepKey, unsigned row) { return scramble(stepKey + row * UNIT_STEP); }

// keyBefore returns the key of the row of targets that ends here.
INLINE unsigned keyBefore(const T* end) { return *(const unsigned*)(end - 1); }

// keptScale returns the factor of the values that a layer keeps, or 0 if it drops none.
template <class AnyLayer> INLINE T keptScale(const Argument& a, const AnyLayer& layer) {
  return DROPS && layer.drops && a.training ? (T)a.keptScale : 0;
}

// A Mask is a row's, from one of a layer's units on.
struct Mask {
  unsigned counter;
  int threshold;
  T scale; // see keptScale

  INLINE T factor(int unit) const { return (int)scramble(counter + unit * UNIT_STEP) > threshold ? scale : 0; }
};

template <class AnyLayer> INLINE Mask maskOf(const Argument& a, const AnyLayer& layer, unsigned key, int unit) {
  return {key + layer.maskFirst + unit * UNIT_STEP, a.dropThreshold, keptScale(a, layer)};
}

// maskAt is for a row of a batch that is alone in its launch.
INLINE Mask maskAt(const Argument& a, const Layer& layer, Index row, int unit) {
  return maskOf(a, layer, keyBefore(a.targets + (row + 1) * a.y.padded), unit);
}
