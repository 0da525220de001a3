package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.ndarray.NDArray;
import ai.djl.training.GradientCollector;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** DJL allows one gradient collector in a JVM. With this one, ranks that are threads take turns. */
final class LockingCollector implements GradientCollector {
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

  /** Lets the other ranks have their turns while this one waits for them. */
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
