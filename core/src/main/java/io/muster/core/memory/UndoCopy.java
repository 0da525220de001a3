package io.muster.core.memory;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The saved start of a tensor that is being overwritten. Algorithms work from front to back, so one
 * mark says what is saved. The buffer is kept for the next collective, because touching fresh pages
 * costs several times more than the copy.
 */
final class UndoCopy implements AutoCloseable {
  private static final long GRANULE_BYTES = 1 << 16;

  private final Span window = new Span();
  private @Nullable Arena arena;
  private MemorySegment buffer = MemorySegment.NULL;
  private long savedBytes;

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
