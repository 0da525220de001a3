package io.muster.core;

import io.muster.core.internal.Ranks;
import java.util.Collection;
import java.util.List;

/** An operation needed a rank that has died or has closed its group. */
public final class RankFailedException extends MusterException {
  private final List<Integer> ranks;

  /** Creates an exception about the given ranks. */
  public RankFailedException(String message, Collection<Integer> ranks) {
    super(message);
    this.ranks = Ranks.sorted(ranks);
  }

  /** Returns the ranks that are gone, in ascending order. */
  public List<Integer> ranks() {
    return ranks;
  }
}
