// The optimisers, with the formulas of simd.Step.

// A State is four weights, and as many of their moments as the rule keeps.
struct State {
  Quad w, m, v;

  INLINE State(const Argument& a, int rule, Index i) : w(load(a.w + i)), m(), v() {
    if (rule >= MOMENTUM) m = load(a.m + i);
    if (rule >= ADAM) v = load(a.v + i);
  }

  INLINE void save(const Argument& a, int rule, Index i) const {
    store(a.w + i, w);
    if (rule >= MOMENTUM) store(a.m + i, m);
    if (rule >= ADAM) store(a.v + i, v);
  }
};

// An Updater is a step in the weights' own precision.
struct Updater {
  T scale, decay, rate, shrinkage, epsilon, beta1, gain1, beta2, gain2; // AdamW takes the shrinkage off a weight

  INLINE Updater(const Coefficients& c, double clipping)
      : scale(c.scale * clipping), decay(c.decay), rate(c.rate), shrinkage(1 - c.shrink), epsilon(c.epsilon),
        beta1(c.beta1), gain1(1 - c.beta1), beta2(c.beta2), gain2(1 - c.beta2) {}

  // withDecay returns the step of a layer, whose decay is a multiple of the net's.
  INLINE Updater withDecay(T factor) const {
    Updater own = *this;
    own.decay *= factor;
    own.shrinkage *= factor;
    return own;
  }

  INLINE void apply(int rule, State& state, const Quad& gradient, T limit) const {
#pragma unroll
    for (int e = 0; e < 4; e++) {
      T &w = state.w.at[e], &m = state.m.at[e], &v = state.v.at[e];
      T g = scale * gradient.at[e] + decay * w;
      if (rule == MOMENTUM) {
        m = beta1 * m + g;
        g = m;
      } else if (rule == ADAM) {
        m += gain1 * (g - m);
        v = beta2 * v + gain2 * g * g;
        w -= shrinkage * w;
        g = m / (sqrt(v) + epsilon);
      }
      w = within(w - rate * g, limit);
    }
  }
};

// updaterOf follows gradientNorm, if the gradient is clipped.
INLINE Updater updaterOf(const Argument& a) {
  const Coefficients c = a.steps->coefficients;
  return Updater(c, a.clip > 0 ? min(1.0, a.clip / (a.squares[0] * c.scale + 1e-6)) : 1.0);
}
