package io.muster.transport.parcel;

import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import java.util.List;

/** A shipment's runs, cut into parcels. Both ends cut alike, so no length goes over the wire. */
public final class DeviceChunks {
  private static final int BUDGET_BYTES = 32 << 20;

  /** One of them, which ends {@code end} bytes into the shipment. */
  record Parcel(Memory memory, long offset, int length, long end) {}

  static final DeviceChunks NONE = new DeviceChunks(List.of(), 1);

  private final List<Extent> runs;
  private final int parcelBytes;
  private final long count;

  private DeviceChunks(List<Extent> runs, int parcelBytes) {
    this.runs = runs;
    this.parcelBytes = parcelBytes;
    count = runs.stream().mapToLong(run -> Math.ceilDiv(run.length(), parcelBytes)).sum();
  }

  static DeviceChunks cut(List<Extent> runs, int ranks, boolean lent) {
    return new DeviceChunks(runs, lent ? lentBytes(ranks) : pinnedBytes(ranks));
  }

  /**
   * Returns the size of a lent parcel in a group, which no other parcel exceeds. It is large,
   * because processes that share a device take turns on it, and each turn has its price.
   */
  public static int lentBytes(int ranks) {
    return Math.clamp(Integer.highestOneBit(BUDGET_BYTES / ranks), 64 << 10, 16 << 20);
  }

  /** Returns the size of one that crosses the link. A tray of them fits a lane's stash. */
  static int pinnedBytes(int ranks) {
    return Math.clamp(lentBytes(ranks) / 4, 64 << 10, 1 << 20);
  }

  static int slotOf(long index) {
    return (int) (index % StagingRing.SLOTS);
  }

  long count() {
    return count;
  }

  Parcel get(long index) {
    long start = index * parcelBytes;
    long before = 0;
    for (Extent run : runs) {
      if (start < run.length()) {
        int length = (int) Math.min(parcelBytes, run.length() - start);
        return new Parcel(
            run.memory(), run.offset() + start % run.period(), length, before + start + length);
      }
      start -= Math.ceilDiv(run.length(), parcelBytes) * parcelBytes;
      before += run.length();
    }
    throw new AssertionError(index);
  }
}
