package io.muster.core.memory;

import java.lang.foreign.MemorySegment;

/** Access to memory segments whose speed does not depend on what the JIT compiler has seen. */
public final class Segments {
  /** Mapped segments are of a subclass, which is accessed by the same methods. */
  private static final Class<? extends MemorySegment> NATIVE = MemorySegment.NULL.getClass();

  /**
   * A native call acquires and releases each segment's arena with atomic instructions, which wait
   * for the stores to a link's ring. That takes longer than a short copy does.
   */
  private static final int MIN_NATIVE_COPY_BYTES = 256;

  private Segments() {}

  /**
   * Returns a segment that is known not to be on the heap. Call it in the method that accesses it.
   * Else the compiler goes by what the JDK's own accessors have met anywhere in the process, and
   * once that includes mapped segments and arrays, an access is many times slower.
   */
  public static MemorySegment offHeap(MemorySegment segment) {
    return NATIVE.cast(segment);
  }

  /** Copies bytes between segments of any kind. */
  static void copy(MemorySegment source, long from, MemorySegment target, long to, int length) {
    if (length >= MIN_NATIVE_COPY_BYTES && NativeLibrary.isLoaded()) {
      NativeLibrary.copy(source, from, target, to, length, false);
    } else {
      MemorySegment.copy(source, from, target, to, length);
    }
  }
}
