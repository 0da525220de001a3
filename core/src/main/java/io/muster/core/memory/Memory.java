package io.muster.core.memory;

import java.lang.foreign.MemorySegment;

/** The bytes of a tensor, wherever they live. Offsets and lengths are in bytes. */
public interface Memory {
  /** Returns the length. */
  long byteSize();

  /** Returns a view of a part. */
  Memory slice(long offset, long length);

  /** Returns the bytes as the host sees them. */
  MemorySegment segment();

  /** Returns whether the bytes have not been freed. */
  boolean isAlive();

  /** Returns whether writing is forbidden. */
  boolean isReadOnly();

  /** Returns whether the two have a byte in common. */
  boolean overlaps(Memory other);

  /** Returns whether the two are exactly the same bytes. */
  boolean coincides(Memory other);

  /** Fills {@code target} with the bytes at {@code offset}. */
  void read(long offset, Span target);

  /** Overwrites the bytes at {@code offset} with {@code source}. */
  void write(long offset, Span source);

  /** Overwrites the first bytes with a saved copy, unless they have been freed. */
  void restore(MemorySegment saved);

  /** Returns the device that the bytes are on. */
  Device device();
}
