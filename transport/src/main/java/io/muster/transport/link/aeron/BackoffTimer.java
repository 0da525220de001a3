package io.muster.transport.link.aeron;

import java.util.concurrent.TimeUnit;

/**
 * When to repeat a packet whose loss nothing else would show for a while. The pauses start at a
 * round trip and double, until Aeron's own timers take over.
 */
final class BackoffTimer {
  private static final long MIN_PAUSE_NS = TimeUnit.MILLISECONDS.toNanos(1);
  private static final long MAX_PAUSE_NS = TimeUnit.MILLISECONDS.toNanos(50);

  private final long firstPauseNs;
  private long pauseNs = Long.MAX_VALUE;
  private long lastNs;

  BackoffTimer(long roundTripNs) {
    firstPauseNs = Math.max(MIN_PAUSE_NS, roundTripNs);
  }

  void restart(long nowNs) {
    pauseNs = firstPauseNs;
    lastNs = nowNs;
  }

  /** Returns whether a repeat is due, which then counts as made. */
  boolean takeIfDue(long nowNs) {
    if (pauseNs > MAX_PAUSE_NS || nowNs - lastNs < pauseNs) {
      return false;
    }
    pauseNs *= 2;
    lastNs = nowNs;
    return true;
  }
}
