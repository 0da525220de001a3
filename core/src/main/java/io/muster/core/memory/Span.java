package io.muster.core.memory;

import java.lang.foreign.MemorySegment;

/**
 * A movable window on host memory, such as a frame's payload or scratch space. It is pointed at new
 * bytes rather than made anew, so that the data path leaves no garbage.
 */
public class Span {
  private MemorySegment segment = MemorySegment.NULL;
  private long offset;
  private int length;

  /** Moves the window. */
  public final Span point(MemorySegment segment, long offset, int length) {
    // Skip the write if unchanged: storing a reference runs the GC's write barrier.
    if (this.segment != segment) {
      this.segment = segment;
    }
    this.offset = offset;
    this.length = length;
    return this;
  }

  /** Moves the window's end. */
  public final Span resize(int length) {
    this.length = length;
    return this;
  }

  /** Lets go of the memory, which may be an array that must not be kept alive. */
  public final void clear() {
    point(MemorySegment.NULL, 0, 0);
  }

  /** Exchanges what two spans point at. */
  public final void swap(Span other) {
    MemorySegment ownSegment = segment;
    long ownOffset = offset;
    int ownLength = length;
    point(other.segment, other.offset, other.length);
    other.point(ownSegment, ownOffset, ownLength);
  }

  /** Moves the window to a part of another. */
  public final Span pointInto(Span whole, int from, int length) {
    return point(whole.segment, whole.offset + from, length);
  }

  /** Returns the memory that the window is on. */
  public final MemorySegment segment() {
    return segment;
  }

  /** Returns where in the segment the window starts. */
  public final long offset() {
    return offset;
  }

  /** Returns the window's length in bytes. */
  public final int length() {
    return length;
  }

  /** Fills the window from {@code source}, starting at {@code sourceOffset}. */
  public final void copyFrom(MemorySegment source, long sourceOffset) {
    Segments.copy(source, sourceOffset, segment, offset, length);
  }

  /** Copies the window to {@code target}, starting at {@code targetOffset}. */
  public final void copyTo(MemorySegment target, long targetOffset) {
    Segments.copy(segment, offset, target, targetOffset, length);
  }

  /** Returns a copy of the window on the heap. */
  public final byte[] toByteArray() {
    byte[] bytes = new byte[length];
    copyTo(MemorySegment.ofArray(bytes), 0);
    return bytes;
  }
}
