package io.muster.core.memory;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The saved start of a tensor that is being overwritten. Algorithms work from front to back, so one
 * mark says what is saved. The buffer is kept for the next collective, because touching fresh pages
 * costs several times more than the copy. But a large one is kept only while large calls recur.
 */
final class UndoCopy implements AutoCloseable {
  static final long KEPT_BYTES = 64 << 20;
  static final int PATIENCE_CALLS = 1024;
  private static final long GRANULE_BYTES = 1 << 16;

  private final Span window = new Span();
  private @Nullable Arena arena;
  private MemorySegment buffer = MemorySegment.NULL;
  private long savedBytes;
  private int callsSinceLarge = PATIENCE_CALLS;

  /** Makes sure that the first {@code end} bytes of {@code source} are saved. */
  void saveUpTo(Memory source, long end) {
    if (end > savedBytes) {
      if (buffer.byteSize() < source.byteSize()) {
        grow(source.byteSize());
      }
      source.read(savedBytes, window.point(buffer, savedBytes, Math.toIntExact(end - savedBytes)));
      savedBytes = end;
    }
  }

  private void grow(long bytes) {
    close();
    arena = Arena.ofShared();
    buffer = arena.allocate(Math.ceilDiv(bytes, GRANULE_BYTES) * GRANULE_BYTES, 64);
  }

  boolean covers(long end) {
    return end <= savedBytes;
  }

  /** Returns the saved bytes, at the offsets they have in the tensor. */
  MemorySegment saved() {
    return buffer;
  }

  void restore(Memory target) {
    if (savedBytes > 0) {
      target.restore(buffer.asSlice(0, savedBytes));
    }
  }

  void forget() {
    if (callsSinceLarge == PATIENCE_CALLS && buffer.byteSize() > KEPT_BYTES) {
      close();
    }
    callsSinceLarge = savedBytes > KEPT_BYTES ? 0 : Math.min(callsSinceLarge + 1, PATIENCE_CALLS);
    savedBytes = 0;
  }

  @Override
  public void close() {
    buffer = MemorySegment.NULL;
    if (arena != null) {
      arena.close();
      arena = null;
    }
  }
}
