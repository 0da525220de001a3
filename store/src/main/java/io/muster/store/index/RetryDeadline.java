package io.muster.store.index;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import java.time.Duration;
import java.util.List;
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

  /**
   * Pauses before the next attempt. If the deadline has passed, throws an exception that states the
   * problem instead.
   */
  public void pauseOrThrow(String problem, @Nullable Throwable cause) {
    long timeoutNs = Durations.toNanos(timeout);
    if (System.nanoTime() - startNs >= timeoutNs) {
      OperationTimeoutException failure =
          new OperationTimeoutException(
              "Gave up after " + Durations.format(timeoutNs) + ": " + problem, List.of());
      failure.initCause(cause);
      throw failure;
    }
    Threads.pause(Duration.ofMillis(pauseMs));
    pauseMs = Math.min(2 * pauseMs + 1, MAX_PAUSE_MS);
  }
}
