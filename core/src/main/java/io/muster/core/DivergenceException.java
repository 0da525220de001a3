package io.muster.core;

import java.util.List;

/**
 * The ranks' copies of a job's state differ by more than rounding. Every rank throws it, and its
 * message names the first tensor.
 */
public final class DivergenceException extends MusterException {
  private final List<Integer> ranks;

  /** Creates the exception. */
  public DivergenceException(String message, List<Integer> ranks) {
    super(message);
    this.ranks = List.copyOf(ranks);
  }

  /** Returns the ranks whose state differs from that of the lowest. */
  public List<Integer> ranks() {
    return ranks;
  }
}
