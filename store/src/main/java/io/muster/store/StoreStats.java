package io.muster.store;

import io.muster.core.internal.Sizes;
import io.muster.store.index.IndexCounts;

/** What a store holds at one moment. */
public final class StoreStats {
  private final int nodes;
  private final IndexCounts counts;
  private final long usedBytes;
  private final long capacityBytes;

  StoreStats(int nodes, IndexCounts counts, long usedBytes, long capacityBytes) {
    this.nodes = nodes;
    this.counts = counts;
    this.usedBytes = usedBytes;
    this.capacityBytes = capacityBytes;
  }

  /** Returns the number of nodes that answer, with the clients that contribute memory. */
  public int nodes() {
    return nodes;
  }

  /** Returns the number of keys that have a value. The tensors of published versions have none. */
  public long keys() {
    return counts.keys();
  }

  /** Returns how many values have been evicted since the store began. */
  public long evictedValues() {
    return counts.evicted();
  }

  /**
   * Returns how many values, and tensors of versions, have been lost with their last copy since
   * then.
   */
  public long lostValues() {
    return counts.lost();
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
    return "nodes: %d, keys: %d, memory: %s of %s, evicted: %d, lost: %d"
        .formatted(
            nodes,
            keys(),
            Sizes.format(usedBytes),
            Sizes.format(capacityBytes),
            evictedValues(),
            lostValues());
  }
}
