package io.muster.store;

import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

/** Lets calls through until it is shut, which waits for those that are inside. */
final class Gate {
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  private final String refusal;
  private boolean shut;

  Gate(String refusal) {
    this.refusal = refusal;
  }

  <T> T pass(Supplier<T> call) {
    lock.readLock().lock();
    try {
      if (shut) {
        throw new IllegalStateException(refusal);
      }
      return call.get();
    } finally {
      lock.readLock().unlock();
    }
  }

  /** Returns whether it was open. */
  boolean shut() {
    lock.writeLock().lock();
    try {
      boolean wasOpen = !shut;
      shut = true;
      return wasOpen;
    } finally {
      lock.writeLock().unlock();
    }
  }
}
