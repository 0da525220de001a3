package io.muster;

import io.muster.group.node.GroupCounters;

/**
 * What one rank has done in one group, at one moment. A subgroup counts apart from its parent. A
 * rank that rejoins after an eviction counts from zero.
 */
public final class GroupStats {
  private final long collectives;
  private final long sends;
  private final long receives;
  private final long failures;
  private final long reruns;
  private final long viewChanges;
  private final long bytesSent;
  private final long bytesReceived;

  GroupStats(GroupCounters counters) {
    collectives = counters.collectives();
    sends = counters.sends();
    receives = counters.receives();
    failures = counters.failures();
    reruns = counters.reruns();
    viewChanges = counters.viewChanges();
    bytesSent = counters.sentBytes();
    bytesReceived = counters.receivedBytes();
  }

  /** Returns how many collectives have succeeded. */
  public long collectives() {
    return collectives;
  }

  /** Returns how many sends have succeeded. */
  public long sends() {
    return sends;
  }

  /** Returns how many receives have succeeded. */
  public long receives() {
    return receives;
  }

  /** Returns how many collectives, sends and receives have failed. */
  public long failures() {
    return failures;
  }

  /** Returns how often a collective was undone and started again. */
  public long reruns() {
    return reruns;
  }

  /** Returns how often the group has decided on other members, or another size. */
  public long viewChanges() {
    return viewChanges;
  }

  /** Returns the payload bytes sent, by algorithms and messages alike. */
  public long bytesSent() {
    return bytesSent;
  }

  /** Returns the payload bytes received. */
  public long bytesReceived() {
    return bytesReceived;
  }

  @Override
  public String toString() {
    return "GroupStats[collectives=%d, sends=%d, receives=%d, failures=%d, reruns=%d, viewChanges=%d, bytesSent=%d, bytesReceived=%d]"
        .formatted(
            collectives, sends, receives, failures, reruns, viewChanges, bytesSent, bytesReceived);
  }
}
