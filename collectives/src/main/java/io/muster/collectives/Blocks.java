package io.muster.collectives;

import io.muster.core.internal.Fingerprints;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** A tensor divided into one block of elements for each slot of a group. */
public final class Blocks {
  private final int slots;

  /** The elements of the largest block. */
  private final long largestCount;

  /** Where each block starts, and then where the last one ends. Null if all have the same count. */
  private final long @Nullable [] starts;

  private final long fingerprint;

  private Blocks(int slots, long largestCount, long @Nullable [] starts) {
    this.slots = slots;
    this.largestCount = largestCount;
    this.starts = starts;
    long digest = Fingerprints.mix(slots, largestCount);
    for (int slot = 1; starts != null && slot <= slots; slot++) {
      digest = Fingerprints.mix(digest, starts[slot]);
    }
    fingerprint = digest;
  }

  /** Returns blocks that all have {@code count} elements. */
  public static Blocks even(int slots, long count) {
    return new Blocks(slots, count, null);
  }

  /** Returns blocks with these counts, of which none is negative and whose sum fits a long. */
  public static Blocks of(long[] counts) {
    long[] starts = new long[counts.length + 1];
    long largestCount = 0;
    boolean even = true;
    for (int slot = 0; slot < counts.length; slot++) {
      starts[slot + 1] = starts[slot] + counts[slot];
      largestCount = Math.max(largestCount, counts[slot]);
      even &= counts[slot] == counts[0];
    }
    return new Blocks(counts.length, largestCount, even ? null : starts);
  }

  /** Returns whether these are its counts. */
  public boolean has(long[] counts) {
    boolean same = counts.length == slots;
    for (int slot = 0; same && slot < slots; slot++) {
      same = counts[slot] == count(slot);
    }
    return same;
  }

  public int slots() {
    return slots;
  }

  /** Returns the index of a block's first element. A slot added since has an empty last block. */
  public long start(int slot) {
    int known = Math.min(slot, slots);
    return starts == null ? known * largestCount : starts[known];
  }

  public long count(int slot) {
    return start(slot + 1) - start(slot);
  }

  /** Returns the count of every slot. */
  public List<Long> counts() {
    return IntStream.range(0, slots).mapToObj(this::count).toList();
  }

  public long total() {
    return start(slots);
  }

  long largestCount() {
    return largestCount;
  }

  long fingerprint() {
    return fingerprint;
  }

  @Override
  public String toString() {
    return starts == null ? slots + " blocks of " + largestCount : counts().toString();
  }
}
