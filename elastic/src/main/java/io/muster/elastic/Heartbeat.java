package io.muster.elastic;

/** The first byte of a message between {@link FailureDetector}s. */
enum Heartbeat {
  /** Asks for a lease. It carries the sender's failure timeout and its clock. */
  PING,
  /** Grants the lease. It echoes the clock of the PING. */
  PONG,
  /** The receiver has been dropped from the group. It carries the {@link Health#dropCause}. */
  EVICTED,
  /**
   * The sender has given up its link to the receiver. It will ignore the receiver's ballots, so the
   * receiver must not wait for its promise.
   */
  LINK_BROKEN,
  /**
   * Asks for leases on behalf of many; see {@link HeartbeatRelay}. It carries the epoch, its
   * number, and the ranks that have answered the number before.
   */
  RELAY_PING,
  /** Grants those leases. It echoes the number. */
  RELAY_PONG
}
