package io.muster.state.internal;

import io.muster.ProcessGroup;
import io.muster.core.internal.Threads;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** A scheduler that stops a whole job signals its ranks at slightly different times. */
public final class Preemptions {
  /** For how long after one rank's SIGTERM the others expect their own. */
  public static final long SPREAD_NS = TimeUnit.SECONDS.toNanos(2);

  public static final Duration POLL = Duration.ofMillis(50);

  private Preemptions() {}

  /**
   * Waits that long for this rank's SIGTERM, and returns whether it came. Otherwise the last ranks
   * to get it would take a step without the others, and save that.
   */
  public static boolean awaitOwn(ProcessGroup group) {
    for (long startNs = System.nanoTime();
        !group.shutdownRequested() && System.nanoTime() - startNs < SPREAD_NS; ) {
      Threads.pause(POLL);
    }
    return group.shutdownRequested();
  }
}
