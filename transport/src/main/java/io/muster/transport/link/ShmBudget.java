package io.muster.transport.link;

import io.muster.transport.host.ShmDirectory;
import java.io.IOException;

/**
 * One rank's share of shared memory. Touching a page that a full tmpfs cannot back is a bus error,
 * not an exception, so space is counted before it is used. Ranks allocate at the same moment; each
 * therefore keeps to an equal share of what was free before they met.
 */
public final class ShmBudget {
  /** What all ranks together leave free. */
  public static final long SPARE_BYTES = 1 << 20;

  /** How many ranks share the memory, this one included. */
  public final int ranks;

  /** How many ranks the group had, on all hosts, when this one met it. */
  public final int groupSize;

  /** The most that this rank may use. */
  public final long shareBytes;

  private long usedBytes;

  /** Creates the budget of one of the {@code ranks} that share {@code freeBytes}. */
  public ShmBudget(long freeBytes, int ranks, int groupSize) {
    this.groupSize = groupSize;
    shareBytes = (freeBytes - SPARE_BYTES) / ranks;
    this.ranks = ranks;
  }

  /**
   * Counts bytes that a link needs as used, or throws with the fix.
   *
   * @param need for the message: how much a rank needs for each peer
   */
  public synchronized void reserve(long bytes, String need) throws IOException {
    long free = ShmDirectory.freeBytes();
    if (usedBytes + bytes > shareBytes || bytes + SPARE_BYTES > free) {
      throw new IOException(
          "/dev/shm is too small: %d MiB are free, and each rank on this host needs %s for each peer. Enlarge it (with Docker, --shm-size)"
              .formatted(free >> 20, need));
    }
    usedBytes += bytes;
  }

  /**
   * Counts bytes that the rank could do without as used, and returns whether there was room. They
   * must keep it within half of its share, and within half of its part of what is free now.
   *
   * @param linkBytes what must stay free for links that are not open yet
   */
  public synchronized boolean reserveIfSpare(long bytes, long linkBytes) {
    boolean spare =
        usedBytes + bytes <= shareBytes - Math.max(shareBytes / 2, linkBytes)
            && bytes * ranks <= ShmDirectory.freeBytes() / 2;
    usedBytes += spare ? bytes : 0;
    return spare;
  }

  /** Counts reserved bytes as free again. */
  public synchronized void refund(long bytes) {
    usedBytes -= bytes;
  }
}
