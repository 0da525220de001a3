package io.muster;

import io.muster.group.engine.RankSession;
import java.util.List;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The incarnations of one rank. One that was dropped comes back as a new incarnation, so that
 * nothing of its past can follow it.
 */
final class CurrentSession implements Supplier<GroupHandle> {
  private final ReentrantLock rejoining = new ReentrantLock();
  private volatile GroupHandle current;
  private volatile @Nullable RankSession successor;
  private volatile boolean closed;

  CurrentSession(RankSession first) {
    current = GroupHandle.top(first);
  }

  @Override
  public GroupHandle get() {
    return current;
  }

  List<Integer> join() {
    rejoining.lock();
    try {
      RankSession former = current.incarnation();
      if (former.node().isEvicted()) {
        RankSession next = former.successor();
        successor = next;
        if (closed) {
          next.close();
        }
        next.connectOrClose();
        current = GroupHandle.top(next);
        former.close();
      }
    } finally {
      rejoining.unlock();
    }
    GroupHandle own = current;
    return own.await(own.incarnation().node()::join);
  }

  void close() {
    closed = true;
    RankSession next = successor;
    current.incarnation().close();
    if (next != null) {
      next.close();
    }
  }
}
