template <> struct Error<HUBER> {
  static INLINE Term at(T z, T y) {
    const T slope = within(z - y, 1);
    return {slope * (z - y - slope / 2), slope, z};
  }
};
