package io.muster.core.memory;

import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The bytes of a tensor, wherever they live. Offsets and lengths are in bytes. */
public interface Memory {
  /** Returns the length. */
  long byteSize();

  /** Returns a view of a part. */
  Memory slice(long offset, long length);

  /** Returns the address of the first byte, which for an array is its offset in that. */
  long address();

  /** Returns the bytes, or throws if the host cannot reach them. */
  MemorySegment segment();

  /** Points a span at the contiguous bytes from an offset, up to a length. Only on the host. */
  default Span pointAt(long offset, int maxLength, Span span) {
    return span.point(segment(), offset, maxLength);
  }

  /** Returns where in a shared heap the bytes start, or -1 if they are not in it. */
  default long offsetIn(SharedHeap heap) {
    return -1;
  }

  /** Throws if the bytes have been freed. */
  default void checkAlive() {
    if (!isAlive()) {
      throw new IllegalStateException("Already closed");
    }
  }

  /** Returns whether the bytes have not been freed. */
  boolean isAlive();

  /** Returns whether writing is forbidden. */
  boolean isReadOnly();

  /** Returns whether the two have a byte in common. */
  boolean overlaps(Memory other);

  /** Returns whether the two are exactly the same bytes. */
  boolean coincides(Memory other);

  /**
   * Fills {@code target} with the bytes at {@code offset}. On a device, this waits for the copy.
   */
  void read(long offset, Span target);

  /** Overwrites the bytes at {@code offset} with {@code source}. */
  void write(long offset, Span source);

  /** Overwrites the first bytes with a saved copy, unless they have been freed. */
  default void restore(MemorySegment saved) {
    if (isAlive()) {
      segment().copyFrom(saved);
    }
  }

  /** On a device, waits for the work that the calling thread has queued on these bytes. */
  default void awaitQueuedWork() {
    Device device = device();
    if (device != null) {
      try (StreamEvent event = device.mark(List.of(this))) {
        event.await();
      }
    }
  }

  /** Returns the device that the bytes are on, or null if they are on the host. */
  @Nullable Device device();
}
