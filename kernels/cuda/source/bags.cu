// A batch's bags, as entries: each has a row of the table as its key, and its bag as its item. A bag starts with row 0,
// the biases. An entry whose key is past the table is padding.

// listBags has a warp copy each bag from the lists of a LIBSVM or token file.
KERNEL(listBags) {
  const Sparse& table = a.sparse;
  const Step& step = *a.steps;
  for (int bag = blockIdx.x * WARPS + warp(); bag < a.rows * table.bagsInARow; bag += gridDim.x * WARPS) {
    const int length = step.starts[bag + 1] - step.starts[bag], first = step.starts[bag] + bag;
    const Index source = step.sources[bag / table.bagsInARow] + (Index)(bag % table.bagsInARow) * length - 1;
    if (lane() == 0) table.bags[bag] = {first, first + 1 + length};
    for (int k = lane(); k <= length; k += LANES) {
      table.entries[first + k] = {k == 0 ? 0 : 1 + step.index[source + k], bag};
      if (table.values) table.values[first + k] = k == 0 ? 1 : step.values[source + k];
    }
  }
}

// A Position is a chess.Position.
struct Position {
  Word occupied;
  unsigned char pieces[16], side, kings[2], unused[5];
};

constexpr int MOST_PIECES = 32, FEATURES = 12 * 64;

// listPieces has a warp decode each bag of a position, as chess.Position.Inputs does. Each lane takes two squares.
KERNEL(listPieces) {
  const Sparse& table = a.sparse;
  for (int bag = blockIdx.x * WARPS + warp(); bag < 2 * a.rows; bag += gridDim.x * WARPS) {
    const Position& position = ((const Position*)a.steps->x)[sortedRowAt(a, *a.steps, bag / 2)];
    const int side = position.side ^ bag % 2, pieces = __popcll(position.occupied), first = bag * (1 + MOST_PIECES);
    int flip = 56 * side, base = 0;
    if (table.inputs > FEATURES) {
      flip ^= position.kings[side] & 4 ? 7 : 0;
      const int king = position.kings[side] ^ flip;
      base = (king / 8 * 4 + king % 4) * FEATURES;
    }
    Entry* entries = table.entries + first + 1;
    for (int square = lane(); square < 64; square += LANES) {
      if (!(position.occupied >> square & 1)) continue;
      const int i = __popcll(position.occupied & ((1ull << square) - 1)),
                piece = position.pieces[i / 2] >> i % 2 * 4 & 15;
      entries[i] = {1 + base + (piece + 6 * side) % 12 * 64 + (square ^ flip), bag};
    }
    if (lane() >= pieces) entries[lane()] = {table.rows, bag};
    if (lane() > 0) continue;
    entries[-1] = {0, bag};
    if (table.byKing) table.byKing[bag] = {base / FEATURES, bag};
    table.bags[bag] = {first, first + 1 + pieces};
  }
}

// listVariants makes an entry of each position, with its head as the key, as chess.Position.Variant chooses it.
KERNEL(listVariants) {
  eachIndex(a.rows, [&](Index i) {
    const int row = rowAt(*a.steps, i), pieces = __popcll(((const Position*)a.steps->x)[row].occupied);
    a.sort.from[i] = {(pieces - 1) * a.sparse.variants / MOST_PIECES, row};
  });
}
