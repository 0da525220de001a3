package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.ndarray.NDArray;
import ai.djl.training.GradientCollector;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A gradient collector that holds a JVM-wide lock while it is open. DJL allows one open collector
 * in a JVM, so ranks that are threads must take turns.
 */
class LockingCollector implements GradientCollector {
  private static final ReentrantLock LOCK = new ReentrantLock(true);

  private final Supplier<GradientCollector> engine;
  private @Nullable GradientCollector open;

  LockingCollector(Supplier<GradientCollector> engine) {
    this.engine = engine;
    acquire();
  }

  private void acquire() {
    LOCK.lock();
    try {
      open = engine.get();
    } finally {
      if (open == null) {
        LOCK.unlock();
      }
    }
  }

  /**
   * Closes the collector while a collective runs. The other ranks need the lock in order to reach
   * that collective.
   */
  void releaseDuring(Runnable collective) {
    boolean wasOpen = open != null;
    close();
    try {
      collective.run();
    } finally {
      if (wasOpen) {
        acquire();
      }
    }
  }

  @Override
  public void backward(NDArray target) {
    requireNonNull(open, "The collector is closed.").backward(target);
  }

  @Override
  public void zeroGradients() {
    requireNonNull(open, "The collector is closed.").zeroGradients();
  }

  @Override
  public void close() {
    if (open != null) {
      open.close();
      open = null;
      LOCK.unlock();
    }
  }
}
