package io.muster.store;

import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

/** Lets calls through until it is shut, which waits for those that are inside. */
final class CloseGuard {
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  private final String closedMessage;
  private boolean closed;

  CloseGuard(String closedMessage) {
    this.closedMessage = closedMessage;
  }

  <T> T call(Supplier<T> action) {
    lock.readLock().lock();
    try {
      if (closed) {
        throw new IllegalStateException(closedMessage);
      }
      return action.get();
    } finally {
      lock.readLock().unlock();
    }
  }

  /** Returns whether it was open. */
  boolean close() {
    lock.writeLock().lock();
    try {
      boolean wasOpen = !closed;
      closed = true;
      return wasOpen;
    } finally {
      lock.writeLock().unlock();
    }
  }
}
