package io.muster.collectives;

/**
 * Every rank says "I hold my result", and learns that all have. Alone, it is the barrier.
 *
 * <p>Up to eight ranks tell each other directly. More take a step for each power of eight: at
 * stride {@code s} a rank tells those {@code s, 2s, ... 7s} places on, and so vouches for all it
 * has heard.
 */
final class CommitBarrier {
  static final int RADIX = 8;

  private final Peers peers;
  private int stride;
  private int sentFrames;
  private int receivedFrames;

  CommitBarrier(Peers peers) {
    this.peers = peers;
  }

  /** Asks for the links that every collective uses. On first use they would open one by one. */
  void prepareLinks() {
    for (int step = 1; step < peers.size(); step *= RADIX) {
      for (int distance = step; distance < Math.min(step * RADIX, peers.size()); distance += step) {
        peers.lane(peers.around(distance)).prepare();
      }
    }
  }

  void begin() {
    stride = 1;
    sentFrames = 0;
    receivedFrames = 0;
  }

  int doWork() {
    int partners = Math.min(RADIX - 1, (peers.size() - 1) / stride);
    int before = sentFrames + receivedFrames;
    while (sentFrames < partners
        && peers.signal(peers.around((sentFrames + 1) * stride), CollectiveFrameType.PREPARED)) {
      sentFrames++;
    }
    while (receivedFrames < partners
        && peers.takeSignal(
            peers.around(-(receivedFrames + 1) * stride), CollectiveFrameType.PREPARED)) {
      receivedFrames++;
    }
    int work = sentFrames + receivedFrames - before;
    if (sentFrames == partners && receivedFrames == partners) {
      stride *= RADIX;
      sentFrames = 0;
      receivedFrames = 0;
    }
    return work;
  }

  boolean isDone() {
    return stride >= peers.size();
  }
}
