package io.muster.group;

import io.muster.elastic.Candidate;
import io.muster.elastic.LossPolicy;

/**
 * The options of a node.
 *
 * @param rank the slot that it has or wants, or {@link Candidate#ANY_RANK}
 * @param size zero if a joiner was given none
 */
public record NodeSettings(
    int rank, int size, Entry entry, long timeoutNs, long failureTimeoutNs, LossPolicy policy) {
  /** How a process comes into its group. */
  public enum Entry {
    /** With the others at the start, or as a newcomer to an extension. */
    FOUNDER,
    /** By {@code join()}. Before that, collectives throw. */
    JOINER,
    /** By {@code join()}. Before that, collectives run over this rank alone. */
    LOCAL_JOINER,
    /** By {@code join()}, after an eviction. */
    REJOINER
  }

  /** Returns the settings with which a rank that was dropped comes back. */
  public NodeSettings rejoiningAs(int rank, int size) {
    return new NodeSettings(rank, size, Entry.REJOINER, timeoutNs, failureTimeoutNs, policy);
  }
}
