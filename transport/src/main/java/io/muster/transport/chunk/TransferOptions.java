package io.muster.transport.chunk;

import io.muster.core.memory.StagingRing;
import io.muster.transport.Frame;

/**
 * What the two ends of a transfer agree on beforehand.
 *
 * @param hostWindowBytes how far the bytes in frames may run ahead of a receiver on the host
 * @param deviceChunkBytes the longest chunk that goes between devices by reference
 * @param confirms whether the sender confirms its references with a frame
 */
public record TransferOptions(long hostWindowBytes, int deviceChunkBytes, boolean confirms) {
  /** Pulled frames that nobody reads must fit a lane's unexpected queue. */
  public static final int COLLECTIVE_WINDOW_BYTES = 16 * Frame.MAX_PAYLOAD_BYTES;

  /** The most that one chunk of each concurrent transfer should take on a device together. */
  private static final int DEVICE_BUDGET_BYTES = 32 << 20;

  /** Returns the options of the collectives in a group with this many slots. */
  public static TransferOptions ofCollectives(int slots) {
    return new TransferOptions(COLLECTIVE_WINDOW_BYTES, deviceChunkBytesFor(slots), false);
  }

  /**
   * Returns the options of messages. Their frames can always be taken, so only the link holds a
   * sender back.
   */
  public static TransferOptions ofMessages(int slots) {
    return new TransferOptions(Long.MAX_VALUE / 2, deviceChunkBytesFor(slots), true);
  }

  /**
   * A chunk is large, because processes that share a device take turns on it, and each turn costs
   * time.
   */
  private static int deviceChunkBytesFor(int slots) {
    return Math.clamp(Integer.highestOneBit(DEVICE_BUDGET_BYTES / slots), 64 << 10, 16 << 20);
  }

  /** Returns the longest chunk that passes through pinned memory. */
  int pinnedChunkBytes() {
    return Math.clamp(deviceChunkBytes / 4, 64 << 10, 1 << 20);
  }

  /**
   * Returns how far the bytes in frames may run ahead. A device keeps a buffer spare, for the short
   * chunk at the end of an extent.
   */
  long windowBytes(boolean toDevice) {
    return toDevice ? (StagingRing.BUFFERS - 1L) * pinnedChunkBytes() : hostWindowBytes;
  }
}
