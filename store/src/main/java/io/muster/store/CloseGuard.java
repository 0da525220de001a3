package io.muster.store;

import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

/**
 * Keeps a resource from being closed while a call uses it. Closing waits for the running calls, and
 * makes later ones throw.
 */
final class CloseGuard {
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  private final String closedMessage;
  private boolean closed;

  CloseGuard(String closedMessage) {
    this.closedMessage = closedMessage;
  }

  /** Runs an action, or throws {@link IllegalStateException} if the guard is closed. */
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

  /** Waits for the running calls. Returns false if the guard was closed already. */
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
