package io.muster.transport.device;

import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import java.util.List;

/** A transfer's runs, cut into chunks. Both ends cut alike, so no length goes over the wire. */
public final class DeviceChunks {
  private static final int BUDGET_BYTES = 32 << 20;

  /** One of them, which ends {@code end} bytes into the transfer. */
  record Parcel(Memory memory, long offset, int length, long end) {}

  static final DeviceChunks NONE = new DeviceChunks(List.of(), 1);

  private final List<Extent> runs;
  private final int chunkBytes;
  private final long count;

  private DeviceChunks(List<Extent> runs, int chunkBytes) {
    this.runs = runs;
    this.chunkBytes = chunkBytes;
    count = runs.stream().mapToLong(run -> Math.ceilDiv(run.length(), chunkBytes)).sum();
  }

  static DeviceChunks cut(List<Extent> runs, int maxChunkBytes, boolean lent) {
    return new DeviceChunks(runs, lent ? maxChunkBytes : pinnedBytes(maxChunkBytes));
  }

  /**
   * Returns the size of a lent chunk in a group, which no other chunk exceeds. It is large, because
   * processes that share a device take turns on it, and each turn has its price.
   */
  public static int maxChunkBytes(int concurrentTransfers) {
    return Math.clamp(
        Integer.highestOneBit(BUDGET_BYTES / concurrentTransfers), 64 << 10, 16 << 20);
  }

  /** Returns the size of one that crosses the link. A staging ring of them fits a lane's stash. */
  static int pinnedBytes(int maxChunkBytes) {
    return Math.clamp(maxChunkBytes / 4, 64 << 10, 1 << 20);
  }

  static int slotOf(long index) {
    return (int) (index % StagingRing.BUFFERS);
  }

  long count() {
    return count;
  }

  Parcel get(long index) {
    long start = index * chunkBytes;
    long before = 0;
    for (Extent run : runs) {
      if (start < run.length()) {
        int length = (int) Math.min(chunkBytes, run.length() - start);
        return new Parcel(
            run.memory(), run.offset() + start % run.period(), length, before + start + length);
      }
      start -= Math.ceilDiv(run.length(), chunkBytes) * chunkBytes;
      before += run.length();
    }
    throw new AssertionError(index);
  }
}
