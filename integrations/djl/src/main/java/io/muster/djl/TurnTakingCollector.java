package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.ndarray.NDArray;
import ai.djl.training.GradientCollector;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** DJL allows one gradient collector in a JVM. With this one, ranks that are threads take turns. */
final class TurnTakingCollector implements GradientCollector {
  private static final ReentrantLock TURN = new ReentrantLock(true);

  private final Supplier<GradientCollector> engine;
  private @Nullable GradientCollector open;

  TurnTakingCollector(Supplier<GradientCollector> engine) {
    this.engine = engine;
    take();
  }

  private void take() {
    TURN.lock();
    try {
      open = engine.get();
    } finally {
      if (open == null) {
        TURN.unlock();
      }
    }
  }

  /** Lets the other ranks have their turns while this one waits for them. */
  void standAsideFor(Runnable collective) {
    boolean wasOpen = open != null;
    close();
    try {
      collective.run();
    } finally {
      if (wasOpen) {
        take();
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
      TURN.unlock();
    }
  }
}
