package io.muster.store;

import java.util.List;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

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
  <T extends @Nullable Object> T call(Supplier<T> action) {
    return callAll(List.of(this), action);
  }

  /** Runs an action under several guards. */
  static <T extends @Nullable Object> T callAll(List<CloseGuard> guards, Supplier<T> action) {
    int entered = 0;
    try {
      for (CloseGuard guard : guards) {
        guard.lock.readLock().lock();
        entered++;
        if (guard.closed) {
          throw new IllegalStateException(guard.closedMessage);
        }
      }
      return action.get();
    } finally {
      guards.subList(0, entered).forEach(guard -> guard.lock.readLock().unlock());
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
