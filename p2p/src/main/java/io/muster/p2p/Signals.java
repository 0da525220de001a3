package io.muster.p2p;

import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import io.muster.transport.Port;
import java.util.ArrayDeque;
import org.jspecify.annotations.Nullable;

/** Frames without a payload for one peer, waiting in order for room in its link. */
final class Signals {
  private record Signal(FrameType type, long id, long key) {}

  private final Port port;
  private final int group;
  private final ArrayDeque<Signal> waiting = new ArrayDeque<>();

  Signals(Port port, int group) {
    this.port = port;
    this.group = group;
  }

  void add(FrameType type, long id, long key) {
    waiting.add(new Signal(type, id, key));
  }

  int doWork() {
    int work = 0;
    for (Signal next;
        (next = waiting.peek()) != null && claim(next.type, 0, next.id, next.key) != null;
        work++) {
      port.commit();
      waiting.remove();
    }
    return work;
  }

  /** Returns an addressed frame to fill and commit, or null if there is no room yet. */
  @Nullable Frame claim(FrameType type, int length, long id, long key) {
    Frame frame = port.claim(type, length);
    if (frame != null) {
      frame.address(group, 0, id, key);
    }
    return frame;
  }

  boolean isEmpty() {
    return waiting.isEmpty();
  }

  void clear() {
    waiting.clear();
  }
}
