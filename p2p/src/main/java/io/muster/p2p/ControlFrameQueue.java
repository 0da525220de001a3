package io.muster.p2p;

import io.muster.transport.Lane;
import org.agrona.collections.LongArrayQueue;

/** Frames without a payload for one peer, waiting in order for room in its link. */
final class ControlFrameQueue {

  private final Lane lane;

  /** For each frame, its type in the upper half and its message id in the lower. */
  private final LongArrayQueue waiting = new LongArrayQueue();

  /** For each frame, its key. */
  private final LongArrayQueue keys = new LongArrayQueue();

  ControlFrameQueue(Lane lane) {
    this.lane = lane;
  }

  void add(P2pFrameType type, int id, long key) {
    waiting.addLong((long) type.ordinal() << 32 | Integer.toUnsignedLong(id));
    keys.addLong(key);
  }

  int doWork() {
    int work = 0;
    for (; !waiting.isEmpty(); work++) {
      long next = waiting.peekLong();
      if (lane.claimPushed((int) (next >>> 32), 0, (int) next, keys.peekLong()) == null) {
        break;
      }
      lane.commit();
      waiting.pollLong();
      keys.pollLong();
    }
    return work;
  }

  boolean isEmpty() {
    return waiting.isEmpty();
  }

  void clear() {
    waiting.clear();
    keys.clear();
  }
}
