package io.muster.collectives;

import io.muster.core.memory.Workspace;

/**
 * All-reduce in one hop: every rank sends its whole input to every other, and each reduces all of
 * it. That is {@code n - 1} times the input per rank, so it suits small tensors and pairs.
 */
final class ExchangeAllReduce extends Reduction {
  /** How many pieces a rank may send beyond those it has reduced. */
  private static final int WINDOW = 2;

  private static final int MIN_PIECE_BYTES = 16 * 1024;

  private long sent;
  private int sentToPeers;
  private long folded;

  ExchangeAllReduce(Peers peers) {
    super(peers);
  }

  @Override
  void begin(Signature signature, int root) {
    super.begin(signature, root);
    pieces.cut(signature.byteSize(), 1, MIN_PIECE_BYTES);
    sent = 0;
    sentToPeers = 0;
    folded = 0;
  }

  @Override
  int doWork(Workspace workspace) {
    int work = 0;
    if (sent < pieces.count() && sent < folded + WINDOW) {
      while (sentToPeers < peers.size() - 1
          && contribute(workspace, sent, peers.around(sentToPeers + 1))) {
        sentToPeers++;
        work++;
      }
      if (sentToPeers == peers.size() - 1) {
        sentToPeers = 0;
        sent++;
      }
    }
    // In place, reducing a piece overwrites it, so it must have been sent to all.
    if (folded < sent && fold(workspace, folded)) {
      folded++;
      work++;
    }
    return work;
  }

  @Override
  boolean isDone() {
    return folded == pieces.count();
  }
}
