package io.muster.group;

import io.muster.elastic.Candidate;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.LossPolicy;
import io.muster.group.membership.EntryMode;

/**
 * The options of a node.
 *
 * @param rank the slot that it has or wants, or {@link Candidate#ANY_RANK}
 * @param size zero if a joiner was given none
 * @param maxMembersWithoutRelay the largest group in which all members send all others heartbeats
 */
public record NodeSettings(
    int rank,
    int size,
    EntryMode entry,
    long timeoutNs,
    long failureTimeoutNs,
    LossPolicy policy,
    int maxMembersWithoutRelay) {
  /** With this system property, tests give small groups the heartbeats of large ones. */
  public static final String RELAY_PROPERTY = "muster.internal.maxMembersWithoutRelay";

  public NodeSettings(
      int rank,
      int size,
      EntryMode entry,
      long timeoutNs,
      long failureTimeoutNs,
      LossPolicy policy) {
    this(
        rank,
        size,
        entry,
        timeoutNs,
        failureTimeoutNs,
        policy,
        Integer.getInteger(RELAY_PROPERTY, FailureDetector.MAX_MEMBERS_WITHOUT_RELAY));
  }

  /** Returns the settings with which a rank that was dropped comes back. */
  public NodeSettings rejoiningAs(int rank, int size) {
    return new NodeSettings(
        rank,
        size,
        EntryMode.REJOINER,
        timeoutNs,
        failureTimeoutNs,
        policy,
        maxMembersWithoutRelay);
  }
}
