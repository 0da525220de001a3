package io.muster.store.net;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import org.jspecify.annotations.Nullable;

/**
 * The deadline and the exponential backoff of a retry loop, such as one that waits out a node's
 * death.
 */
public final class RetryDeadline {
  private static final long MAX_PAUSE_MS = 200;

  private final Duration timeout;
  private final long startNs = System.nanoTime();
  private long pauseMs;

  public RetryDeadline(Duration timeout) {
    this.timeout = timeout;
  }

  public boolean hasPassed() {
    return System.nanoTime() - startNs >= Durations.toNanos(timeout);
  }

  /** Returns the exception for a problem that has lasted until the deadline. */
  public OperationTimeoutException timedOut(String problem, @Nullable Throwable cause) {
    OperationTimeoutException failure =
        new OperationTimeoutException(
            "Gave up after " + Durations.format(Durations.toNanos(timeout)) + ": " + problem,
            List.of());
    failure.initCause(cause);
    return failure;
  }

  /**
   * Pauses before the next attempt. If the deadline has passed, throws an exception that states the
   * problem instead.
   */
  public void pauseOrThrow(String problem, @Nullable Throwable cause) {
    if (hasPassed()) {
      throw timedOut(problem, cause);
    }
    pause();
  }

  /** Pauses before the next attempt. The length is random, so that rivals do not collide again. */
  public void pause() {
    Threads.pause(
        Duration.ofMillis(ThreadLocalRandom.current().nextLong(pauseMs / 2, pauseMs + 1)));
    pauseMs = Math.min(2 * pauseMs + 1, MAX_PAUSE_MS);
  }
}
