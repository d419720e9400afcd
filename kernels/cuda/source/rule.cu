// The optimisers, with the formulas of simd.Step.

// Gains are a step's coefficients for the moments. A gain is 1 - beta.
struct Gains {
  T beta1, gain1, beta2, gain2, epsilon;
};

// A Rule updates the moments m and v by a gradient g, and returns what the weight falls by at a rate of 1.
// Each entry of the registry needs one.
template <int RULE> struct Rule;

template <> struct Rule<SGD> {
  static constexpr bool SHRINKS = false;
  static INLINE T direction(const Gains&, T g, T&, T&) { return g; }
};

template <> struct Rule<MOMENTUM> {
  static constexpr bool SHRINKS = false;

  static INLINE T direction(const Gains& c, T g, T& m, T&) {
    m = c.beta1 * m + g;
    return m;
  }
};

template <> struct Rule<ADAM> {
  static constexpr bool SHRINKS = true;

  static INLINE T direction(const Gains& c, T g, T& m, T& v) {
    m += c.gain1 * (g - m);
    v = c.beta2 * v + c.gain2 * g * g;
    return m / (sqrt(v) + c.epsilon);
  }
};
