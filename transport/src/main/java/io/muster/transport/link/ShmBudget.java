package io.muster.transport.link;

import java.io.IOException;

/**
 * One rank's share of shared memory. Touching a page that a full tmpfs cannot back is a bus error,
 * not an exception, so space is counted before it is used. Ranks allocate at the same moment; each
 * therefore keeps to an equal share of what was free before they met.
 */
public final class ShmBudget {
  /** What a rank needs for one kind of link, for messages. */
  record Need(long driverBytes, long linkBytes) {
    static Need ofAeron(long linkBytes) {
      return new Need(DRIVER_BYTES, linkBytes);
    }

    @Override
    public String toString() {
      return (driverBytes == 0 ? "" : (driverBytes >> 20) + " MiB plus ")
          + (linkBytes >> 10)
          + " KiB for each peer";
    }
  }

  /** An Aeron driver's command-and-control file and loss report, at their smallest. */
  static final long DRIVER_BYTES = 12 << 20;

  /** A log is three terms. Small ones stay in cache; Aeron needs eight frames to a term. */
  static final int TERM_BYTES = 256 << 10;

  static final long LINK_BYTES = 3L * TERM_BYTES + 8192;

  private static final long SPARE_BYTES = 1 << 20;

  /** A rank with many neighbours has smaller rings, so that together they hold about this much. */
  private static final long RINGS_BYTES = 8 << 20;

  private final int ranks;
  private final long shareBytes;
  private long usedBytes;

  /** Creates the budget of one of the {@code ranks} that share {@code freeBytes}. */
  public ShmBudget(long freeBytes, int ranks) {
    shareBytes = (freeBytes - SPARE_BYTES) / ranks;
    this.ranks = ranks;
  }

  /** Returns the capacity for a new ring. It leaves half the share for ranks that may join. */
  int ringCapacity() {
    long each = Math.min(RINGS_BYTES, shareBytes / 2) / Math.max(1, ranks - 1);
    return Integer.highestOneBit(Math.clamp(each, Ring.MIN_CAPACITY, Ring.MAX_CAPACITY));
  }

  /** Returns the free bytes with which this many ranks of one host all get rings to each other. */
  public static long bytesFor(int ranks) {
    return SPARE_BYTES + (long) ranks * (ranks - 1) * Ring.fileBytes(Ring.MIN_CAPACITY);
  }

  /** Counts the bytes as used, or throws with the mend. */
  synchronized void reserve(long bytes, Need need) throws IOException {
    long free = SharedMemory.freeBytes();
    if (usedBytes + bytes > shareBytes || bytes + SPARE_BYTES > free) {
      throw new IOException(
          "/dev/shm is too small: %d MiB are free, and each rank on this host needs %s. Enlarge it (with Docker, --shm-size)"
              .formatted(free >> 20, need));
    }
    usedBytes += bytes;
  }

  /**
   * Returns whether bytes that the rank can do without would leave room for rings that are not open
   * yet, and keep it within half its share of what was free, and of what is. A paused peer can pin
   * memory that has been refunded.
   */
  synchronized boolean canSpare(long bytes, long refundBytes) {
    long spared = Math.max(shareBytes / 2, (ranks - 1L) * Ring.fileBytes(ringCapacity()));
    return usedBytes - refundBytes + bytes <= shareBytes - spared
        && bytes * ranks <= SharedMemory.freeBytes() / 2;
  }

  synchronized boolean reserveIfSpare(long bytes) {
    boolean spare = canSpare(bytes, 0);
    usedBytes += spare ? bytes : 0;
    return spare;
  }

  synchronized void refund(long bytes) {
    usedBytes -= bytes;
  }
}
