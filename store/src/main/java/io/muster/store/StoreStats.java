package io.muster.store;

import io.muster.core.internal.Sizes;

/** What a store holds at one moment. */
public final class StoreStats {
  private final int nodes;
  private final long keys;
  private final long usedBytes;
  private final long capacityBytes;

  StoreStats(int nodes, long keys, long usedBytes, long capacityBytes) {
    this.nodes = nodes;
    this.keys = keys;
    this.usedBytes = usedBytes;
    this.capacityBytes = capacityBytes;
  }

  /** Returns the number of nodes that answer, with the clients that contribute memory. */
  public int nodes() {
    return nodes;
  }

  public long keys() {
    return keys;
  }

  /** Returns the bytes that all copies take on those nodes. */
  public long usedBytes() {
    return usedBytes;
  }

  public long capacityBytes() {
    return capacityBytes;
  }

  @Override
  public String toString() {
    return "nodes: %d, keys: %d, memory: %s of %s"
        .formatted(nodes, keys, Sizes.format(usedBytes), Sizes.format(capacityBytes));
  }
}
