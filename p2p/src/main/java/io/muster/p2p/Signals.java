package io.muster.p2p;

import io.muster.transport.FrameType;
import io.muster.transport.Lane;
import java.util.ArrayDeque;

/** Frames without a payload for one peer, waiting in order for room in its link. */
final class Signals {
  private record Signal(FrameType type, int id, long key) {}

  private final Lane lane;
  private final ArrayDeque<Signal> waiting = new ArrayDeque<>();

  Signals(Lane lane) {
    this.lane = lane;
  }

  void add(FrameType type, int id, long key) {
    waiting.add(new Signal(type, id, key));
  }

  int doWork() {
    int work = 0;
    for (Signal next;
        (next = waiting.peek()) != null && lane.claim(next.type, 0, next.id, next.key) != null;
        work++) {
      lane.commit();
      waiting.remove();
    }
    return work;
  }

  boolean isEmpty() {
    return waiting.isEmpty();
  }

  void clear() {
    waiting.clear();
  }
}
