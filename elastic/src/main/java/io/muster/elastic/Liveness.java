package io.muster.elastic;

import io.muster.transport.PeerAddress;

/** Tells an {@link Agreement} who is alive. */
public interface Liveness {
  /** Returns what is known. It is a new object only when something has changed. */
  Health health();

  /**
   * Fences a member: stops answering its heartbeats, for good. Returns whether the last lease given
   * to it has expired.
   */
  boolean fence(PeerAddress member, long nowNs);
}
