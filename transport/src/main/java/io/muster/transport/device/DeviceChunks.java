package io.muster.transport.device;

import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import java.util.List;

/** A transfer's runs, cut into chunks. Both ends cut alike, so no length goes over the wire. */
public final class DeviceChunks {
  private static final int BUDGET_BYTES = 32 << 20;

  /** One of them, which ends {@code end} bytes into the transfer. */
  record Chunk(Memory memory, long offset, int length, long end) {}

  static final DeviceChunks NONE = new DeviceChunks(List.of(), 1);

  private final List<Extent> extents;
  private final int chunkBytes;
  private final long count;

  private DeviceChunks(List<Extent> extents, int chunkBytes) {
    this.extents = extents;
    this.chunkBytes = chunkBytes;
    count = extents.stream().mapToLong(extent -> Math.ceilDiv(extent.length(), chunkBytes)).sum();
  }

  static DeviceChunks cut(List<Extent> extents, int maxChunkBytes, boolean exported) {
    return new DeviceChunks(extents, exported ? maxChunkBytes : pinnedBytes(maxChunkBytes));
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

  static int bufferOf(long index) {
    return (int) (index % StagingRing.BUFFERS);
  }

  long count() {
    return count;
  }

  Chunk get(long index) {
    long start = index * chunkBytes;
    long before = 0;
    for (Extent extent : extents) {
      if (start < extent.length()) {
        int length = (int) Math.min(chunkBytes, extent.length() - start);
        return new Chunk(
            extent.memory(),
            extent.offset() + start % extent.period(),
            length,
            before + start + length);
      }
      start -= Math.ceilDiv(extent.length(), chunkBytes) * chunkBytes;
      before += extent.length();
    }
    throw new AssertionError(index);
  }
}
