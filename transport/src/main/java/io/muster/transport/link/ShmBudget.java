package io.muster.transport.link;

import java.io.IOException;

/**
 * One rank's share of shared memory. Touching a page that a full tmpfs cannot back is a bus error,
 * not an exception, so space is counted before it is used. Ranks allocate at the same moment; each
 * therefore keeps to an equal share of what was free before they met.
 */
public final class ShmBudget {
  /** An Aeron driver's command-and-control file and loss report, at their smallest. */
  static final long DRIVER_BYTES = 12 << 20;

  /** A log is three terms. Small ones stay in cache; Aeron needs eight frames to a term. */
  static final int TERM_BYTES = 256 << 10;

  static final long LINK_BYTES = 3L * TERM_BYTES + 8192;

  private static final long SPARE_BYTES = 1 << 20;

  private final long shareBytes;
  private long usedBytes;

  /** Creates the budget of one of the {@code ranks} that share {@code freeBytes}. */
  public ShmBudget(long freeBytes, int ranks) {
    shareBytes = (freeBytes - SPARE_BYTES) / ranks;
  }

  /** Returns the free bytes with which this many ranks of one host all get links to each other. */
  public static long bytesFor(int ranks) {
    return SPARE_BYTES + ranks * (DRIVER_BYTES + (ranks - 1) * LINK_BYTES);
  }

  /** Counts the bytes as used, or throws with the mend, for which it needs the size of a link. */
  synchronized void reserve(long bytes, long linkBytes) throws IOException {
    long free = SharedMemory.freeBytes();
    if (usedBytes + bytes > shareBytes || bytes + SPARE_BYTES > free) {
      throw new IOException(
          "/dev/shm is too small: %d MiB are free, and each rank on this host needs %d MiB plus %d KiB for each peer. Enlarge it (with Docker, --shm-size)"
              .formatted(free >> 20, DRIVER_BYTES >> 20, linkBytes >> 10));
    }
    usedBytes += bytes;
  }

  synchronized void refund(long bytes) {
    usedBytes -= bytes;
  }
}
