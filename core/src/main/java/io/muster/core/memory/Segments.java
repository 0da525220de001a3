package io.muster.core.memory;

import io.muster.core.reduce.NativeLibrary;
import java.lang.foreign.MemorySegment;

/**
 * Tells the JIT compiler where a segment is. Else it goes by what the JDK's own accessors have met
 * anywhere in the process. Once that includes mapped segments, a vector loop is four times slower,
 * and with arrays too, thirty times.
 */
public final class Segments {
  /** Mapped segments are of a subclass, which is accessed by the same methods. */
  private static final Class<? extends MemorySegment> NATIVE = MemorySegment.NULL.getClass();

  private Segments() {}

  /**
   * Returns a segment that is known not to be on the heap. Call it in the method that accesses it.
   */
  public static MemorySegment offHeap(MemorySegment segment) {
    return NATIVE.cast(segment);
  }

  /** Copies bytes between segments of any kind. */
  static void copy(MemorySegment source, long from, MemorySegment target, long to, int length) {
    if (NativeLibrary.isLoaded()) {
      NativeLibrary.copy(source, from, target, to, length, false);
    } else {
      MemorySegment.copy(source, from, target, to, length);
    }
  }
}
