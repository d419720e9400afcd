// Sums of gradients over GPUs; exchange.go has the protocol. A gradient ends with a mark for each row of the table,
// which is not 0 if the row is touched. A slot is such marks, and then one worker's piece of the gradient.

INLINE T* slotOf(const Argument& a, int worker, int slot) {
  return a.peers.memory[worker] + a.size + a.peers.marks + slot * (a.peers.marks + a.peers.piece);
}

// eachOfPiece calls visit(i, i's place in the piece) for the quads of a worker's piece.
template <class Visit> INLINE void eachOfPiece(const Argument& a, int worker, Visit visit) {
  const Index first = worker * a.peers.piece;
  eachIndex(min(a.peers.piece, a.size - first) / 4, [&](Index quad) { visit(first + 4 * quad, 4 * quad); });
}

// put writes each piece into the claimed slot of the worker that sums it, which is the grid's second dimension.
KERNEL(put) {
  T* slot = slotOf(a, blockIdx.y, a.peers.slot);
  const T* touched = a.gradient + a.size;
  eachIndex(a.peers.marks / 4, [&](Index quad) { store(slot + 4 * quad, load(touched + 4 * quad)); });
  eachOfPiece(a, blockIdx.y, [&](Index i, Index inPiece) {
    if (isLive(a.sparse, touched, i)) store(slot + a.peers.marks + inPiece, load(a.gradient + i));
  });
}

// sumSlots adds the worker's slots in the order of their senders' ranks, and writes the sum to every worker.
KERNEL(sumSlots) {
  const Peers& peers = a.peers;
  const auto slot = [&](int turn) { return slotOf(a, peers.own, peers.order >> 4 * turn & 15); };
  eachIndex(peers.marks / 4, [&](Index quad) {
    Quad marks = {};
    for (int turn = 0; turn < peers.filled; turn++) marks += load(slot(turn) + 4 * quad);
    store(peers.memory[peers.own] + a.size + 4 * quad, marks);
  });
  eachOfPiece(a, peers.own, [&](Index i, Index inPiece) {
    Quad sum = {};
    bool live = false;
    for (int turn = 0; turn < peers.filled; turn++) {
      if (!isLive(a.sparse, slot(turn), i)) continue;
      sum += load(slot(turn) + peers.marks + inPiece);
      live = true;
    }
    for (int worker = 0; worker < peers.count && live; worker++) store(peers.memory[worker] + i, sum);
  });
}

// densify copies the gradient for NCCL, with zeros for the rows that are not touched.
KERNEL(densify) {
  eachIndex((a.size + a.peers.marks) / 4, [&](Index quad) {
    const bool live = isLive(a.sparse, a.gradient + a.size, 4 * quad);
    store(a.peers.memory[a.peers.own] + 4 * quad, live ? load(a.gradient + 4 * quad) : Quad{});
  });
}
