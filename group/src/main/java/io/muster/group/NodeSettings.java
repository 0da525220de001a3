package io.muster.group;

import io.muster.elastic.Candidate;
import io.muster.elastic.LossPolicy;
import io.muster.group.membership.EntryMode;

/**
 * The options of a node.
 *
 * @param rank the slot that it has or wants, or {@link Candidate#ANY_RANK}
 * @param size zero if a joiner was given none
 */
public record NodeSettings(
    int rank, int size, EntryMode entry, long timeoutNs, long failureTimeoutNs, LossPolicy policy) {

  /** Returns the settings with which a rank that was dropped comes back. */
  public NodeSettings rejoiningAs(int rank, int size) {
    return new NodeSettings(rank, size, EntryMode.REJOINER, timeoutNs, failureTimeoutNs, policy);
  }
}
