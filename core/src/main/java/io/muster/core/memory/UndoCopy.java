package io.muster.core.memory;

import static io.muster.core.memory.Workspace.MAX_RETAINED_BYTES;
import static io.muster.core.memory.Workspace.RETENTION_CALLS;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The saved start of a tensor that is being overwritten. Algorithms work from front to back, so one
 * mark says what is saved. The buffer is kept for the next collective, because touching fresh pages
 * costs several times more than the copy. But a large one is kept only while large calls recur.
 */
final class UndoCopy implements AutoCloseable {
  private static final long GRANULE_BYTES = 1 << 16;

  private final Span window = new Span();
  private @Nullable Arena arena;
  private MemorySegment owned = MemorySegment.NULL;
  private MemorySegment shared = MemorySegment.NULL;

  /** One of those two. */
  private MemorySegment buffer = MemorySegment.NULL;

  private long savedBytes;
  private int callsSinceLarge = RETENTION_CALLS;

  /** Makes sure that the first {@code end} bytes of {@code source} are saved. */
  void saveUpTo(Memory source, long end) {
    if (end > savedBytes) {
      source.read(savedBytes, next(source, end, window));
      savedBytes = end;
    }
  }

  /** Returns how many bytes are saved. */
  long savedBytes() {
    return savedBytes;
  }

  /**
   * Points a span at the room for the bytes from {@link #savedBytes} to {@code end}. Whoever fills
   * it then calls {@link #onSaved}.
   */
  Span next(Memory source, long end, Span room) {
    if (savedBytes == 0) {
      chooseBuffer(source);
    }
    return room.point(buffer, savedBytes, Math.toIntExact(end - savedBytes));
  }

  void onSaved(int bytes) {
    savedBytes += bytes;
  }

  private void chooseBuffer(Memory source) {
    if (!isSharedFor(source) && owned.byteSize() < source.byteSize()) {
      close();
      arena = Arena.ofShared();
      owned = arena.allocate(Math.ceilDiv(source.byteSize(), GRANULE_BYTES) * GRANULE_BYTES, 64);
    }
    MemorySegment chosen = isSharedFor(source) ? shared : owned;
    if (buffer != chosen) { // A store costs a barrier.
      buffer = chosen;
    }
  }

  /** Frees its own memory, and uses another's for the tensors that fit. */
  void useShared(MemorySegment memory) {
    close();
    shared = memory;
  }

  boolean isSharedFor(Memory source) {
    return source.byteSize() <= shared.byteSize();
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
    if (callsSinceLarge == RETENTION_CALLS && owned.byteSize() > MAX_RETAINED_BYTES) {
      close();
    }
    callsSinceLarge =
        savedBytes > MAX_RETAINED_BYTES ? 0 : Math.min(callsSinceLarge + 1, RETENTION_CALLS);
    savedBytes = 0;
  }

  @Override
  public void close() {
    owned = MemorySegment.NULL;
    buffer = MemorySegment.NULL;
    if (arena != null) {
      arena.close();
      arena = null;
    }
  }
}
