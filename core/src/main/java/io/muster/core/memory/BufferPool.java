package io.muster.core.memory;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Small buffers off the heap, which all the groups of one rank share. What one gives back, the next
 * takes, and closing the pool frees them all. So no memory waits for the garbage collector, and a
 * group needs no arena of its own, whose closing would stop every thread for a moment.
 *
 * <p>Sizes are powers of two. It is not thread-safe.
 */
public final class BufferPool implements AutoCloseable {
  public static final int MAX_BYTES = 64 * 1024;
  private static final int MIN_BYTES = 64;

  /** For each power of two, the buffers that are not in use. */
  private final List<ArrayDeque<MemorySegment>> free = new ArrayList<>();

  private @Nullable Arena arena;

  /** Returns a buffer of at least this length, aligned to a cache line, with any content. */
  public MemorySegment take(int length) {
    assert length <= MAX_BYTES : "a buffer of " + length + " bytes is not small";
    int bytes = Integer.highestOneBit(Math.max(MIN_BYTES, length) * 2 - 1);
    MemorySegment buffer = freeOf(bytes).pollLast();
    if (buffer != null) {
      return buffer;
    }
    if (arena == null) {
      arena = Arena.ofShared();
    }
    return arena.allocate(bytes, MIN_BYTES);
  }

  /** Takes back a buffer that it has given out. */
  public void give(MemorySegment buffer) {
    if (buffer.byteSize() > 0) {
      freeOf((int) buffer.byteSize()).addLast(buffer);
    }
  }

  private ArrayDeque<MemorySegment> freeOf(int bytes) {
    int power = Integer.numberOfTrailingZeros(bytes);
    while (free.size() <= power) {
      free.add(new ArrayDeque<>());
    }
    return free.get(power);
  }

  /**
   * Resizes a span that is empty or on one of its buffers. If that takes another, its bytes are
   * lost.
   */
  public Span fit(Span span, int length) {
    if (span.segment().byteSize() >= length) {
      return span.resize(length);
    }
    release(span);
    return span.point(take(length), 0, length);
  }

  /** Takes back a span's buffer, if it has one. */
  public void release(Span span) {
    give(span.segment());
    span.clear();
  }

  @Override
  public void close() {
    free.clear();
    if (arena != null) {
      arena.close();
      arena = null;
    }
  }
}
