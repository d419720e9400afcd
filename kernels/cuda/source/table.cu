// A sparse first layer. Forward, a bag is a sum of the table's rows. Back, the entries are sorted by row, and a row's
// gradient is a sum of its bags' errors. The gradient has every row in its place, but only those that are marked as
// touched hold values, so nothing is cleared except the marks.

constexpr int AHEAD = 8; // rows that a thread loads at once

// rowAsRead returns a quad of a row with its shared row added. On a grid it is whole numbers, so that a sum of 0 is
// exact.
INLINE Quad rowAsRead(const Argument& a, int row, int unit) {
  const Sparse& table = a.sparse;
  Quad w = load(a.base + (Index)row * table.columns + unit);
  if (table.sharedRows > 0)
    w += load(a.base + (Index)(1 + table.inputs + (row - 1) % table.sharedRows) * table.columns + unit);
#pragma unroll
  for (int e = 0; e < 4 && a.layer.scale > 0; e++) w.at[e] = whole(a.layer, w.at[e], false);
  return w;
}

// viewTable copies a quantised table as int16, which halves what the sums read.
KERNEL(viewTable) {
  struct alignas(8) Shorts {
    short at[4];
  };
  eachQuad(a.sparse.inputs, a.sparse.columns, [&](Index input, int unit) {
    const Quad w = rowAsRead(a, 1 + input, unit);
    short* to = a.sparse.view + (1 + input) * a.sparse.columns + unit;
    *(Shorts*)to = {{(short)w.at[0], (short)w.at[1], (short)w.at[2], (short)w.at[3]}};
  });
}

// finishBag adds the biases to a quad of a bag's sum. That is the layer's output, unless a join follows.
INLINE void finishBag(const Argument& a, Index bag, int unit, Quad sums) {
  const Layer& layer = a.layer;
  const Quad biases = load(a.base + unit);
#pragma unroll
  for (int e = 0; e < 4; e++) {
    if (layer.scale == 0) sums.at[e] += biases.at[e];
    else sums.at[e] = (sums.at[e] + whole(layer, biases.at[e], true) * (T)a.sparse.biasUnits) * (T)a.sparse.unit;
  }
  const Index i = bag * a.sparse.bagStride + unit;
  if (a.sparse.errors != layer.delta) return store(a.sparse.errors + i, sums);
  const int bags = a.sparse.bagsInARow;
  const Mask mask = maskAt(a, layer, (int)bag / bags, (int)bag % bags * a.sparse.bagStride + unit);
  storeOutputs(layer.activation, sums, a.sparse.width - unit, mask, layer.output + i, layer.kept + i);
}

MEMORY_KERNEL(lookUp) {
  const Sparse& table = a.sparse;
  eachQuad(a.rows * table.bagsInARow, table.columns, [&](Index bag, int unit) {
    const Span span = table.bags[bag];
    Quad sums = {};
#pragma unroll 4
    for (int k = span.first + 1; k < span.end; k++) {
      const Quad w = rowAsRead(a, table.entries[k].key, unit);
      const T value = table.values ? table.values[k] : 1;
#pragma unroll
      for (int e = 0; e < 4; e++) sums.at[e] += value * w.at[e];
    }
    finishBag(a, bag, unit, sums);
  });
}

// lookUpView is lookUp on the int16 copy, whose row 0 is zeros. A thread takes eight units. A block takes VIEW_SLAB
// columns of a run of bags. If the bags are in the order of their kings, it finds most rows in its L1 cache.
LARGE_KERNEL(lookUpView) {
  struct alignas(16) Eight {
    int pairs[4];
  };
  constexpr int ACROSS = VIEW_SLAB / 8;
  const Sparse& table = a.sparse;
  const Index bags = a.rows * table.bagsInARow;
  const int unit = blockIdx.y * VIEW_SLAB + threadIdx.x % ACROSS * 8;
  const int end = unit < table.columns ? bags * (blockIdx.x + 1) / gridDim.x : 0;
  for (int i = bags * blockIdx.x / gridDim.x + threadIdx.x / ACROSS; i < end; i += blockDim.x / ACROSS) {
    const int bag = table.byKing ? table.byKing[i].item : i;
    const Span span = table.bags[bag];
    int sums[8] = {};
    for (int k = span.first + 1; k < span.end; k += AHEAD) {
      Eight rows[AHEAD];
#pragma unroll
      for (int n = 0; n < AHEAD; n++) {
        const int row = k + n < span.end ? table.entries[k + n].key : 0;
        rows[n] = *(const Eight*)(table.view + (Index)row * table.columns + unit);
      }
#pragma unroll
      for (int n = 0; n < AHEAD * 4; n++) {
        sums[n % 4 * 2] += (short)rows[n / 4].pairs[n % 4];
        sums[n % 4 * 2 + 1] += rows[n / 4].pairs[n % 4] >> 16;
      }
    }
#pragma unroll
    for (int n = 0; n < 8; n += 4)
      finishBag(a, bag, unit + n, {{(T)sums[n], (T)sums[n + 1], (T)sums[n + 2], (T)sums[n + 3]}});
  }
}

// eachJoined calls visit(the output's place, its bag's sum, the sum that it is multiplied by, its factor of dropout)
// for the layer's outputs.
template <class Visit> INLINE void eachJoined(const Argument& a, Visit visit) {
  const Sparse& table = a.sparse;
  const int each = a.layer.out / table.bagsInARow;
  eachIndex((Index)a.rows * a.layer.out, [&](Index i) {
    T* sum = table.errors + i / each * table.bagStride + i % each;
    const Index row = i / a.layer.out;
    const int unit = i % a.layer.out;
    Mask mask = maskAt(a, a.layer, row, unit);
    mask.scale = a.keptScale;
    const T factor = DROPS && a.training ? mask.factor(0) : 1;
    visit(row * a.layer.columns + unit, sum[0], sum[table.join == PAIRWISE ? each : 0], factor);
  });
}

// join makes the outputs from the bags' sums.
KERNEL(join) {
  const Sparse& table = a.sparse;
  eachJoined(a, [&](Index i, T sum, T other, T factor) {
    a.layer.output[i] =
        factor * activated(table.activation, sum) * (table.join == PLAIN ? 1 : activated(table.activation, other));
  });
}

// spread is the reverse of join. The bags' errors take the place of their sums.
KERNEL(spread) {
  const Sparse& table = a.sparse;
  eachJoined(a, [&](Index i, T& sum, T& other, T factor) {
    const T y = activated(table.activation, sum), partner = activated(table.activation, other),
            delta = factor * a.layer.delta[i];
    other = delta * slopeAt(table.activation, partner) * y;
    sum = delta * slopeAt(table.activation, y) * (table.join == PLAIN ? 1 : table.join == SQUARED ? 2 * y : partner);
  });
}

// keyAt returns that of a sorted entry. Past the last, it is that of padding.
INLINE int keyAt(const Argument& a, int entries, int i) { return i < entries ? a.sort.from[i].key : a.sparse.rows; }

// eachRun calls visit(run, unit) for each quad of each RUN sorted entries. The grid's second dimension takes slabs of
// TABLE_SLAB columns in turn, so that the errors in use fit in the cache.
template <class Visit> INLINE void eachRun(const Argument& a, int entries, Visit visit) {
  for (int first = blockIdx.y * TABLE_SLAB; first < a.sparse.columns; first += gridDim.y * TABLE_SLAB) {
    const int width = min(TABLE_SLAB, a.sparse.columns - first);
    eachQuad(ceiling(entries, RUN), width, [&](int run, int unit) { visit(run, first + unit); });
  }
}

// sumRuns deals out entries, not rows, so that a common row costs no more than its entries. Neighbouring rows often
// have the same bags, as those of one king's square do, and a block then finds their errors in its L1 cache. A row that
// began in an earlier run leaves its sum as this run's carry.
LARGE_KERNEL(sumRuns) {
  constexpr int TURN = 16 / sizeof(T);
  const Sparse& table = a.sparse;
  const int entries = a.steps->entries;
  const auto entryAt = [&](int i) { return i < entries ? a.sort.from[i] : Entry{table.rows, 0}; };
  eachRun(a, entries, [&](int run, int unit) {
    Entry next[TURN];
#pragma unroll
    for (int n = 0; n < TURN; n++) next[n] = entryAt(run * RUN + n);
    int row = next[0].key;
    bool carries = run > 0 && keyAt(a, entries, run * RUN - 1) == row;
    Quad sum = {};
    const auto endRow = [&] {
      store((carries ? table.carries + (Index)run * table.columns : a.gradient + (Index)row * table.columns) + unit,
            sum);
      if (unit == 0) a.gradient[a.size + row] = 1;
    };
#pragma unroll 1
    for (int first = run * RUN; first < (run + 1) * RUN && row < table.rows; first += TURN) {
      int keys[TURN];
      Quad errors[TURN];
#pragma unroll
      for (int n = 0; n < TURN; n++) {
        keys[n] = next[n].key;
        errors[n] = load(table.errors + (Index)next[n].item * table.bagStride + unit);
        next[n] = entryAt(first + TURN + n);
      }
#pragma unroll
      for (int n = 0; n < TURN; n++) {
        if (keys[n] != row) {
          endRow();
          row = keys[n];
          carries = false;
          sum = {};
        }
        const T value = a.sort.valuesFrom && row < table.rows ? a.sort.valuesFrom[first + n] : 1;
#pragma unroll
        for (int e = 0; e < 4; e++) sum.at[e] += value * errors[n].at[e];
      }
    }
    if (row < table.rows) endRow();
  });
}

// addCarries has the first run that carries for a row add all of that row's carries.
MEMORY_KERNEL(addCarries) {
  const Sparse& table = a.sparse;
  const int entries = a.steps->entries;
  eachRun(a, entries, [&](int run, int unit) {
    const int row = keyAt(a, entries, run * RUN);
    if (run == 0 || row == table.rows || keyAt(a, entries, run * RUN - 1) != row) return;
    if (run > 1 && keyAt(a, entries, (run - 1) * RUN - 1) == row) return;
    int last = run, leap = 1;
    for (; keyAt(a, entries, (last + leap) * RUN) == row; leap *= 2) last += leap;
    for (leap /= 2; leap > 0; leap /= 2)
      if (keyAt(a, entries, (last + leap) * RUN) == row) last += leap;
    T* gradient = a.gradient + (Index)row * table.columns + unit;
    Quad sum = load(gradient);
#pragma unroll 8
    for (Index i = run; i <= last; i++) sum += load(table.carries + i * table.columns + unit);
    store(gradient, sum);
  });
}

// sumShared gives each shared row the sum of its inputs' gradients.
MEMORY_KERNEL(sumShared) {
  const Sparse& table = a.sparse;
  T* touched = a.gradient + a.size;
  eachQuad(table.sharedRows, table.columns, [&](Index i, int unit) {
    Quad sum = {};
    T marks = 0;
#pragma unroll 8
    for (Index row = 1 + i; row <= table.inputs; row += table.sharedRows) {
      const Quad gradient = load(a.gradient + row * table.columns + unit);
      sum += touched[row] != 0 ? gradient : Quad{};
      marks += touched[row];
    }
    store(a.gradient + (1 + table.inputs + i) * table.columns + unit, sum);
    if (unit == 0) touched[1 + table.inputs + i] = marks;
  });
}

INLINE void updateQuad(const Argument& a, const Updater& updater, Index row, int unit, bool touched) {
  const Index i = row * a.sparse.columns + unit;
  const T limit = row == 0 ? a.layer.biasLimit : row > a.sparse.inputs ? a.sparse.sharedLimit : a.layer.limit;
  State state(a, a.rule, i);
  updater.apply(a.rule, state, touched ? load(a.gradient + i) : Quad{}, limit);
  state.save(a, a.rule, i);
}

MEMORY_KERNEL(updateTable) {
  if (a.tally->failed) return;
  const Updater updater = updaterOf(a).forLayer(a.steps->coefficients, a.layer.decay, a.layer.start);
  eachQuad(a.sparse.rows, a.sparse.columns,
           [&](Index row, int unit) { updateQuad(a, updater, row, unit, a.gradient[a.size + row] != 0); });
}

// updateLazily has a warp look at 32 rows at a time, and update those whose gradient is not zero.
KERNEL(updateLazily) {
  if (a.tally->failed) return;
  const Sparse& table = a.sparse;
  const Updater updater = updaterOf(a).forLayer(a.steps->coefficients, a.layer.decay, a.layer.start);
  const int groups = ceiling(table.rows, LANES);
  for (int group = blockIdx.x * WARPS + warp(); group < groups; group += gridDim.x * WARPS) {
    // A group's rows lie far apart, since common rows lie together.
    const int own = group + lane() * groups;
    for (unsigned left = __ballot_sync(ALL_LANES, own < table.rows && a.gradient[a.size + own] != 0); left;
         left &= left - 1) {
      const Index row = group + (__ffs(left) - 1) * groups;
      bool nonzero = false;
      for (int unit = lane(); unit < table.columns; unit += LANES)
        nonzero |= a.gradient[row * table.columns + unit] != 0;
      if (!__ballot_sync(ALL_LANES, nonzero)) continue;
      for (int unit = 4 * lane(); unit < table.columns; unit += 4 * LANES) updateQuad(a, updater, row, unit, true);
    }
  }
}

// packRows copies the listed rows of the gradient, end to end, into the host's memory.
KERNEL(packRows) {
  const Sparse& table = a.sparse;
  eachQuad(table.listed, table.columns, [&](Index i, int unit) {
    store(table.packed + i * table.columns + unit, load(a.gradient + (Index)table.list[i] * table.columns + unit));
  });
}

// unpackRows is the reverse, and marks the rows.
KERNEL(unpackRows) {
  const Sparse& table = a.sparse;
  eachQuad(table.listed, table.columns, [&](Index i, int unit) {
    const Index row = table.list[i];
    store(a.gradient + row * table.columns + unit, load(table.packed + i * table.columns + unit));
    if (unit == 0) a.gradient[a.size + row] = 1;
  });
}
