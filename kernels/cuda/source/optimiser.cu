// Applying the rules.

INLINE int momentsOf(int rule) { return MOMENTS >> 2 * rule & 3; }

// A State is four weights, and as many of their moments as the rule keeps.
struct State {
  Quad w, m, v;

  INLINE State(const Argument& a, int rule, Index i) : w(load(a.w + i)), m(), v() {
    if (momentsOf(rule) > 0) m = load(a.m + i);
    if (momentsOf(rule) > 1) v = load(a.v + i);
  }

  INLINE void save(const Argument& a, int rule, Index i) const {
    store(a.w + i, w);
    if (momentsOf(rule) > 0) store(a.m + i, m);
    if (momentsOf(rule) > 1) store(a.v + i, v);
  }
};

// An Updater is a step in the weights' own precision.
struct Updater {
  T scale, decay, rate, shrinkage; // which AdamW takes off a weight
  Gains gains;

  INLINE Updater(const Coefficients& c, double clipping)
      : scale(c.scale * clipping), decay(c.decay), rate(c.rate), shrinkage(1 - c.shrink),
        gains{(T)c.beta1, (T)(1 - c.beta1), (T)c.beta2, (T)(1 - c.beta2), (T)c.epsilon} {}

  // forLayer returns the step of a layer whose decay is a multiple of the net's, and which began to learn after `start`
  // updates, as kernels.Span.Adjust does.
  INLINE Updater forLayer(const Coefficients& c, T factor, double start) const {
    Updater own = *this;
    own.decay *= factor;
    own.shrinkage *= factor;
    if (!THAWS || start == 0 || c.number == 0) return own;
    const double number = max(c.number - start, 1.0);
    const double first = (1 - pow(c.beta1, number)) / (1 - pow(c.beta1, c.number));
    const double second = sqrt((1 - pow(c.beta2, number)) / (1 - pow(c.beta2, c.number)));
    own.rate = c.rate * second / first;
    own.gains.epsilon = c.epsilon * second;
    return own;
  }

  INLINE void apply(int rule, State& state, const Quad& gradient, T limit) const {
    choose<RULES>(rule, [&](auto i) {
      typedef Rule<decltype(i)::value> Own;
#pragma unroll
      for (int e = 0; e < 4; e++) {
        T& w = state.w.at[e];
        const T direction = Own::direction(gains, scale * gradient.at[e] + decay * w, state.m.at[e], state.v.at[e]);
        if (Own::SHRINKS) w -= shrinkage * w;
        w = within(w - rate * direction, limit);
      }
    });
  }
};

// updaterOf follows gradientNorm, if the gradient is clipped.
INLINE Updater updaterOf(const Argument& a) {
  const Coefficients c = a.steps->coefficients;
  return Updater(c, a.clip > 0 ? min(1.0, a.clip / (a.squares[0] * c.scale + 1e-6)) : 1.0);
}
