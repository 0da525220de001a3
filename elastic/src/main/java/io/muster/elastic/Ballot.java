package io.muster.elastic;

import io.muster.core.internal.Ranks;

/**
 * Ballot numbers. A ballot is one proposer's attempt to decide a round. The low bits of its number
 * are the proposer's rank, so no two proposers share one.
 */
final class Ballot {
  /** No ballot. It is lower than every real one. */
  static final long NONE = 0;

  /** The highest number that a peer may send. It leaves room to count on without overflow. */
  static final long MAX = Long.MAX_VALUE / 2;

  private Ballot() {}

  /** Returns a ballot of this proposer that is higher than {@code other}. */
  static long above(long other, int proposer) {
    return (other / Ranks.MAX_SIZE + 1) * Ranks.MAX_SIZE + proposer;
  }

  static int proposerOf(long ballot) {
    return (int) (ballot % Ranks.MAX_SIZE);
  }
}
