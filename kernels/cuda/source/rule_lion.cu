template <> struct Rule<LION> {
  static constexpr bool SHRINKS = true;

  static INLINE T direction(const Gains& c, T g, T& m, T&) {
    const T blend = m + c.gain1 * (g - m);
    m += c.gain2 * (g - m);
    return blend > 0 ? 1 : blend < 0 ? -1 : blend;
  }
};
