package io.muster.store.net;

import java.time.Duration;

/** The store's fixed timeouts and periods, which are all fractions of the failure timeout. */
public final class Timeouts {
  /**
   * How long a node may be silent before the store goes on without it. Tests shorten it through the
   * property, which must be the same in every process of a store.
   */
  public static final Duration FAILURE =
      Duration.ofMillis(Long.getLong("muster.store.failureTimeoutMs", 10_000));

  /** How long one attempt at a request to the index may take. */
  public static final Duration REQUEST = FAILURE.multipliedBy(3).dividedBy(10);

  /** How long a node may take to answer a request that needs no work, such as a heartbeat. */
  public static final Duration PROBE = FAILURE.dividedBy(10);

  /** The pause between heartbeats, and between the runs of most background tasks. */
  public static final Duration HEARTBEAT = FAILURE.dividedBy(40);

  private Timeouts() {}

  public static Duration min(Duration one, Duration other) {
    return one.compareTo(other) <= 0 ? one : other;
  }
}
