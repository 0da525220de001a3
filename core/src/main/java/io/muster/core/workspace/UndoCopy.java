package io.muster.core.workspace;

import io.muster.core.memory.BufferPool;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * The old bytes of a tensor that a collective overwrites in place, from which it can be undone.
 * Algorithms work from front to back, so what is saved is always a prefix of the tensor.
 *
 * <p>The buffer is kept for the next collective, because touching fresh pages costs several times
 * more than the copy. But a large one is kept only while large calls recur.
 */
public final class UndoCopy implements AutoCloseable {
  /** A buffer larger than this is kept only while calls that need it recur. */
  public static final long MAX_RETAINED_BYTES = 64 << 20;

  /** A large call recurs if it comes within this many collectives of the last one. */
  public static final int RETENTION_CALLS = 1024;

  private static final long GRANULE_BYTES = 1 << 16;

  /** No algorithm gives peers a reference to so short a tensor. */
  private static final long MAX_UNSHARED_BYTES = 8 << 10;

  private final BufferPool smallBuffers;
  private final SharedHeap heap;
  private final Span window = new Span();
  private @Nullable Arena arena;

  /** Its private buffer: in {@link #arena} if there is one, and else from the pool. */
  private MemorySegment owned = MemorySegment.NULL;

  /** Its buffer in the shared heap, which is used for the tensors that fit in it. */
  private @Nullable HostMemory shared;

  /** Whether peers could read a copy in the shared heap. */
  private boolean mayShare;

  /** The smallest buffer that the heap has had no room for. */
  private long refusedBytes = Long.MAX_VALUE;

  /** The buffer of this collective: {@link #owned} or {@link #shared}. */
  private MemorySegment buffer = MemorySegment.NULL;

  private long savedBytes;

  /** The collectives since one that saved more than {@link #MAX_RETAINED_BYTES}. */
  private int callsSinceLarge = RETENTION_CALLS;

  UndoCopy(BufferPool smallBuffers, SharedHeap heap) {
    this.heap = heap;
    this.smallBuffers = smallBuffers;
  }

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
    assert savedBytes + bytes <= buffer.byteSize() : "more is saved than the buffer holds";
    savedBytes += bytes;
  }

  private void chooseBuffer(Memory source) {
    HostMemory inHeap = sharedFor(source);
    if (inHeap == null && owned.byteSize() < source.byteSize()) {
      freeOwned();
      if (source.byteSize() <= BufferPool.MAX_BYTES) {
        owned = smallBuffers.take((int) source.byteSize());
      } else {
        arena = Arena.ofShared();
        owned = arena.allocate(Math.ceilDiv(source.byteSize(), GRANULE_BYTES) * GRANULE_BYTES, 64);
      }
    }
    MemorySegment chosen = inHeap != null ? inHeap.segment() : owned;
    // Skip the write if unchanged: storing a reference runs the GC's write barrier.
    if (buffer != chosen) {
      buffer = chosen;
    }
  }

  /** Says whether peers could read later copies, and lets it ask the heap again. */
  void setMayShare(boolean mayShare) {
    this.mayShare = mayShare;
    refusedBytes = Long.MAX_VALUE;
  }

  /**
   * Returns the buffer in the shared heap in which this tensor is saved, or null if it is saved
   * privately.
   */
  @Nullable HostMemory sharedFor(Memory source) {
    long bytes = source.byteSize();
    if (shared != null && shared.byteSize() >= bytes) {
      return shared;
    } else if (!mayShare
        || bytes <= MAX_UNSHARED_BYTES
        || bytes >= refusedBytes
        || (bytes > MAX_RETAINED_BYTES && callsSinceLarge == RETENTION_CALLS)) {
      return null;
    }
    assert savedBytes == 0 : "the undo copy moves while it holds " + savedBytes + " bytes";
    freeShared();
    shared = heap.allocate(bytes);
    if (shared == null) {
      refusedBytes = bytes;
    } else if (owned.byteSize() <= shared.byteSize()) {
      freeOwned();
    }
    return shared;
  }

  /** Gives up the shared buffer without freeing it, because peers may go on reading it. */
  void abandonShared() {
    shared = null;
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

  /** Ends a collective: drops what is saved, and frees a large buffer whose calls do not recur. */
  void forget() {
    if (callsSinceLarge == RETENTION_CALLS && owned.byteSize() > MAX_RETAINED_BYTES) {
      freeOwned();
    }
    if (callsSinceLarge == RETENTION_CALLS
        && shared != null
        && shared.byteSize() > MAX_RETAINED_BYTES) {
      freeShared();
    }
    callsSinceLarge =
        savedBytes > MAX_RETAINED_BYTES ? 0 : Math.min(callsSinceLarge + 1, RETENTION_CALLS);
    savedBytes = 0;
  }

  @Override
  public void close() {
    freeOwned();
    freeShared();
  }

  private void freeShared() {
    if (shared != null) {
      heap.free(shared);
      shared = null;
      buffer = MemorySegment.NULL;
    }
  }

  private void freeOwned() {
    if (arena == null) {
      smallBuffers.give(owned);
    } else {
      arena.close();
      arena = null;
    }
    owned = MemorySegment.NULL;
    buffer = MemorySegment.NULL;
  }
}
