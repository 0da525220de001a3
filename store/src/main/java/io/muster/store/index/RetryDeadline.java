package io.muster.store.index;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Threads;
import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The deadline of something that is tried again, as while the store gets over a node's death. */
public final class RetryDeadline {
  private static final long MAX_PAUSE_MS = 200;

  private final Duration timeout;
  private final long startNs = System.nanoTime();
  private long pauseMs;

  public RetryDeadline(Duration timeout) {
    this.timeout = timeout;
  }

  /** Waits a little longer than the last time, or throws because of the problem if time is up. */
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
