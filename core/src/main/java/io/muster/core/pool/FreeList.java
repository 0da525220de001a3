package io.muster.core.pool;

import java.util.Comparator;
import java.util.Map;
import java.util.NavigableSet;
import java.util.TreeMap;
import java.util.TreeSet;
import org.jspecify.annotations.Nullable;

/** The free ranges of a region, with neighbours joined. Not thread-safe. */
public final class FreeList {
  /** Some bytes of the region. */
  public record Range(long offset, long length) {
    public long end() {
      return offset + length;
    }
  }

  private final TreeMap<Long, Range> byOffset = new TreeMap<>();
  private final NavigableSet<Range> byLength =
      new TreeSet<>(Comparator.comparingLong(Range::length).thenComparingLong(Range::offset));

  /** The offsets at which two steps of growth meet, if a block must not lie across them. */
  final NavigableSet<Long> seams = new TreeSet<>();

  /** Takes bytes from the smallest range that has them. Returns their offset, or -1. */
  public long take(long length) {
    Range best = byLength.ceiling(new Range(0, length));
    if (best == null) {
      return -1;
    }
    remove(best);
    if (best.length > length) {
      add(new Range(best.offset + length, best.length - length));
    }
    return best.offset;
  }

  /** Returns whether all these bytes are free. */
  public boolean covers(long offset, long length) {
    Map.Entry<Long, Range> range = byOffset.floorEntry(offset);
    return range != null && range.getValue().end() >= offset + length;
  }

  /** Takes the bytes at an offset in a free range. */
  public void takeFrom(Range range, long offset, long length) {
    remove(range);
    if (offset > range.offset) {
      add(new Range(range.offset, offset - range.offset));
    }
    if (offset + length < range.end()) {
      add(new Range(offset + length, range.end() - offset - length));
    }
  }

  /** Adds bytes, and returns the free range that they are now part of. */
  public Range give(long offset, long length) {
    Range before = seams.contains(offset) ? null : endingAt(offset);
    Range after = seams.contains(offset + length) ? null : byOffset.get(offset + length);
    long start = before == null ? offset : remove(before).offset;
    long end = after == null ? offset + length : remove(after).end();
    return add(new Range(start, end - start));
  }

  @Nullable Range endingAt(long end) {
    Map.Entry<Long, Range> last = byOffset.lowerEntry(end);
    return last != null && last.getValue().end() == end ? last.getValue() : null;
  }

  private Range add(Range range) {
    byOffset.put(range.offset, range);
    byLength.add(range);
    return range;
  }

  Range remove(Range range) {
    byOffset.remove(range.offset);
    byLength.remove(range);
    return range;
  }

  FreeList copy() {
    FreeList copy = new FreeList();
    copy.seams.addAll(seams);
    byOffset.values().forEach(copy::add);
    return copy;
  }
}
