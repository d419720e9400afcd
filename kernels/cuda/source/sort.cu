// A stable radix sort of entries by their keys, one digit of 8 bits in three kernels. A block takes SORT_TILE entries.
// Since it is stable, sums over entries with the same key run in a fixed order, and need no atomics.

constexpr int DIGITS = 256, ROUNDS = SORT_TILE / THREADS;
static_assert(DIGITS == THREADS, "each thread looks after one digit");

INLINE int digitOf(const Sort& sort, const Entry& entry) { return entry.key >> sort.shift & (DIGITS - 1); }

// sumBefore returns the sum of the earlier lanes' values.
INLINE int sumBefore(int value) {
  int sum = value;
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) {
    const int earlier = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane() >= distance) sum += earlier;
  }
  return sum - value;
}

KERNEL(countDigits) {
  const Sort& sort = a.sort;
  const int n = *sort.count;
  int* counts = (int*)shared;
  counts[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const int i = blockIdx.x * SORT_TILE + round * THREADS + threadIdx.x;
    if (i < n) atomicAdd(&counts[digitOf(sort, sort.from[i])], 1);
  }
  __syncthreads();
  sort.counts[threadIdx.x * (Index)sort.tiles + blockIdx.x] = counts[threadIdx.x];
}

// scanDigits has a warp turn a digit's count in each tile into its count in the earlier tiles.
KERNEL(scanDigits) {
  const Sort& sort = a.sort;
  const int digit = blockIdx.x * WARPS + warp(), share = ceiling(sort.tiles, LANES);
  const int first = lane() * share, end = min(first + share, sort.tiles);
  int* counts = sort.counts + digit * (Index)sort.tiles;
  int own = 0;
#pragma unroll 8
  for (int tile = first; tile < end; tile++) own += counts[tile];
  int sum = sumBefore(own);
  for (int tile = first; tile < end; tile++) {
    const int count = counts[tile];
    counts[tile] = sum;
    sum += count;
  }
  if (lane() == LANES - 1) sort.totals[digit] = sum;
}

// lanesWith returns the lanes that have an entry with this lane's digit.
INLINE unsigned lanesWith(int digit, bool hasEntry) {
  unsigned same = __ballot_sync(ALL_LANES, hasEntry);
#pragma unroll
  for (int bit = 1; bit < DIGITS; bit *= 2) {
    const unsigned set = __ballot_sync(ALL_LANES, digit & bit);
    same &= digit & bit ? set : ~set;
  }
  return same;
}

// moveEntries gives each warp a run of the tile. It also leaves where each digit starts.
KERNEL(moveEntries) {
  const Sort& sort = a.sort;
  int *places = (int*)shared, *own = places + warp() * DIGITS, *warpTotals = places + WARPS * DIGITS;
  const int first = blockIdx.x * SORT_TILE + warp() * ROUNDS * LANES + lane(), n = *sort.count;
  const int total = sort.totals[threadIdx.x],
            inEarlierTiles = sort.counts[threadIdx.x * (Index)sort.tiles + blockIdx.x];
  Entry entries[ROUNDS];
#pragma unroll
  for (int round = 0; round < ROUNDS; round++)
    entries[round] = first + round * LANES < n ? sort.from[first + round * LANES] : Entry{};
  for (int digit = lane(); digit < DIGITS; digit += LANES) own[digit] = 0;

  int ranks[ROUNDS]; // among the warp's entries with the same digit
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const int digit = digitOf(sort, entries[round]);
    const unsigned same = lanesWith(digit, first + round * LANES < n);
    __syncwarp();
    ranks[round] = own[digit] + __popc(same & ((1u << lane()) - 1));
    __syncwarp();
    if (same >> lane() == 1) own[digit] = ranks[round] + 1;
  }

  int start = sumBefore(total);
  if (lane() == LANES - 1) warpTotals[warp()] = start + total;
  __syncthreads();
  for (int i = 0; i < warp(); i++) start += warpTotals[i];
  if (blockIdx.x == 0) sort.starts[threadIdx.x] = start;
  start += inEarlierTiles;
  for (int i = 0; i < WARPS; i++) {
    const int count = places[i * DIGITS + threadIdx.x];
    places[i * DIGITS + threadIdx.x] = start;
    start += count;
  }
  __syncthreads();
#pragma unroll
  for (int round = 0; round < ROUNDS; round++) {
    const int i = first + round * LANES, to = own[digitOf(sort, entries[round])] + ranks[round];
    if (i >= n) continue;
    sort.to[to] = entries[round];
    if (sort.valuesFrom) sort.valuesTo[to] = sort.valuesFrom[i];
  }
}
