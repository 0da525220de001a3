package io.muster;

import io.muster.group.engine.Incarnation;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The incarnations of one rank. One that was dropped comes back as a new incarnation, so that
 * nothing of its past can follow it.
 */
final class Lives implements Supplier<Handle> {
  private final ReentrantLock rejoining = new ReentrantLock();
  private volatile Handle current;
  private volatile @Nullable Incarnation successor;
  private volatile boolean closed;

  Lives(Incarnation first) {
    current = Handle.top(first);
  }

  @Override
  public Handle get() {
    return current;
  }

  List<Integer> join() {
    rejoining.lock();
    try {
      Incarnation former = current.incarnation();
      if (former.node().isEvicted()) {
        Incarnation next = former.successor();
        successor = next;
        if (closed) {
          next.close();
        }
        next.connectOrClose();
        current = Handle.top(next);
        former.close();
      }
    } finally {
      rejoining.unlock();
    }
    Handle own = current;
    return own.await(own.incarnation().node()::join);
  }

  void close() {
    closed = true;
    Incarnation next = successor;
    current.incarnation().close();
    if (next != null) {
      next.close();
    }
  }
}
