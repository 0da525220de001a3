package io.muster.transport.device;

import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;
import io.muster.transport.Lane;
import java.util.List;

/** A transfer's extents, cut into chunks. Both ends cut alike, so no length goes over the wire. */
public final class DeviceChunks {
  /** The most that one chunk of each concurrent transfer should take together. */
  private static final int BUDGET_BYTES = 32 << 20;

  /** One chunk, which ends {@code end} bytes into the transfer. */
  record Chunk(Memory memory, long offset, int length, long end) {}

  static final DeviceChunks NONE = new DeviceChunks(List.of(), 1);

  private final List<Extent> extents;
  private final int chunkBytes;
  private final long count;

  DeviceChunks(List<Extent> extents, int chunkBytes) {
    this.extents = extents;
    this.chunkBytes = chunkBytes;
    count = extents.stream().mapToLong(extent -> Math.ceilDiv(extent.length(), chunkBytes)).sum();
  }

  /**
   * Returns the size of an exported chunk, which no other chunk exceeds. It is large, because
   * processes that share a device take turns on it, and each turn costs time.
   *
   * @param concurrentTransfers how many transfers may run at once in one direction
   */
  public static int maxChunkBytes(int concurrentTransfers) {
    return Math.clamp(
        Integer.highestOneBit(BUDGET_BYTES / concurrentTransfers), 64 << 10, 16 << 20);
  }

  /** Returns the size of a chunk that crosses the link. */
  static int pinnedBytes(int maxChunkBytes) {
    int bytes = Math.clamp(maxChunkBytes / 4, 64 << 10, 1 << 20);
    assert StagingRing.BUFFERS * Math.ceilDiv(bytes, Frame.MAX_PAYLOAD_BYTES)
            < Lane.MAX_UNEXPECTED_FRAMES
        : "the chunks that are on their way must fit a lane's unexpected queue";
    return bytes;
  }

  /** Returns the buffer of a staging ring that a chunk passes through. */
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
