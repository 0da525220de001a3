package io.muster.core.memory;

import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** Memory on the host, on or off the Java heap. */
public final class HostMemory implements Memory {
  /** No bytes. */
  public static final Memory EMPTY = new HostMemory(MemorySegment.NULL);

  private final MemorySegment segment;

  /** The heap that the bytes are in, if peers can map them. */
  private final @Nullable SharedHeap heap;

  private final long heapOffset;

  /** Wraps a segment. */
  public HostMemory(MemorySegment segment) {
    this(segment, null, 0);
  }

  HostMemory(MemorySegment segment, @Nullable SharedHeap heap, long heapOffset) {
    this.segment = segment;
    this.heap = heap;
    this.heapOffset = heapOffset;
  }

  @Override
  public long offsetIn(SharedHeap other) {
    return heap == other ? heapOffset : -1;
  }

  @Override
  public MemorySegment segment() {
    return segment;
  }

  @Override
  public long byteSize() {
    return segment.byteSize();
  }

  @Override
  public Memory slice(long offset, long length) {
    return new HostMemory(segment.asSlice(offset, length), heap, heapOffset + offset);
  }

  @Override
  public long address() {
    return segment.address();
  }

  @Override
  public boolean isAlive() {
    return segment.scope().isAlive();
  }

  @Override
  public boolean isReadOnly() {
    return segment.isReadOnly();
  }

  @Override
  public boolean overlaps(Memory other) {
    if (other instanceof Concatenation) {
      return other.overlaps(this);
    }
    return other instanceof HostMemory that
        && byteSize() > 0
        && that.byteSize() > 0
        && segment.asOverlappingSlice(that.segment).isPresent();
  }

  @Override
  public boolean coincides(Memory other) {
    return other instanceof HostMemory that
        && segment.equals(that.segment)
        && byteSize() == that.byteSize();
  }

  @Override
  public void read(long offset, Span target) {
    target.copyFrom(segment, offset);
  }

  @Override
  public void write(long offset, Span source) {
    source.copyTo(segment, offset);
  }

  @Override
  public @Nullable Device device() {
    return null;
  }
}
