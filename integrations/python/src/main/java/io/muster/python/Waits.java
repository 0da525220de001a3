package io.muster.python;

import io.muster.core.Message;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.Work;
import java.time.Duration;

/**
 * Waits that return to Python from time to time, so that it can handle signals. Their results are
 * numbers, which cost Python far less than objects.
 */
public final class Waits {
  /** The result of a wait whose operation goes on. */
  public static final long UNDER_WAY = Long.MIN_VALUE;

  private Waits() {}

  /** Returns a collective's epoch, a message's source, or {@link #UNDER_WAY}. */
  public static long upTo(Work<?> work, long limitMs) {
    Object result;
    try {
      result = work.await(Duration.ofMillis(limitMs));
    } catch (OperationTimeoutException ofWaitOrOperation) {
      if (!work.isDone()) {
        return UNDER_WAY;
      }
      result = work.await();
    }
    return result instanceof Message message ? message.source() : ((Outcome) result).epoch();
  }
}
