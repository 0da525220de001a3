package io.muster;

import io.muster.group.diagnostics.GroupCounters;
import java.time.Duration;

/**
 * What one rank has done in one group, at one moment. A subgroup counts apart from its parent. A
 * rank that rejoins after an eviction counts from zero.
 */
public final class GroupStats {
  private final GroupCounters counters;
  private final int size;

  GroupStats(GroupCounters counters, int size) {
    this.size = size;
    this.counters = counters;
  }

  /** Returns how many collectives have succeeded. */
  public long collectives() {
    return counters.collectives();
  }

  /** Returns how many sends have succeeded. */
  public long sends() {
    return counters.sends();
  }

  /** Returns how many receives have succeeded. */
  public long receives() {
    return counters.receives();
  }

  /** Returns how many collectives, sends and receives have failed. */
  public long failures() {
    return counters.failures();
  }

  /** Returns how often a collective was undone and started again. */
  public long reruns() {
    return counters.reruns();
  }

  /** Returns how often the group has decided on other members, or another size. */
  public long viewChanges() {
    return counters.viewChanges();
  }

  /** Returns the payload bytes sent, by algorithms and messages alike. */
  public long bytesSent() {
    return counters.bytesSent();
  }

  /** Returns the payload bytes received. */
  public long bytesReceived() {
    return counters.bytesReceived();
  }

  /**
   * Returns how long this rank's operations have waited for that one, in all. A send or a receive
   * counts when it ends, from when a thread blocked on it. Waits of a few microseconds are left
   * out.
   */
  public Duration waitedFor(int rank) {
    Arguments.checkRank("rank", rank, size);
    return Duration.ofNanos(rank < counters.waitedNs().size() ? counters.waitedNs().get(rank) : 0);
  }

  @Override
  public String toString() {
    return "GroupStats[collectives=%d, sends=%d, receives=%d, failures=%d, reruns=%d, viewChanges=%d, bytesSent=%d, bytesReceived=%d]"
        .formatted(
            collectives(),
            sends(),
            receives(),
            failures(),
            reruns(),
            viewChanges(),
            bytesSent(),
            bytesReceived());
  }
}
