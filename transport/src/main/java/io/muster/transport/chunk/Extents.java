package io.muster.transport.chunk;

import io.muster.core.memory.Concatenation;
import io.muster.core.memory.Device;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import org.jspecify.annotations.Nullable;

/**
 * The bytes of a transfer, as they lie in one rank's memory: one <em>extent</em> of consecutive
 * bytes, or two. The object is reused for the next transfer.
 */
public final class Extents {
  private Memory first = HostMemory.EMPTY;
  private long firstOffset;
  private long firstLength;

  /** After how many bytes the first extent starts again at its offset. */
  private long period = Long.MAX_VALUE;

  private Memory second = HostMemory.EMPTY;
  private long secondOffset;
  private long length;

  /** Starts over with one extent. */
  public Extents set(Memory memory, long offset, long bytes) {
    // One tensor of a list is taken by itself, so that a peer can read it where it lies.
    boolean isPart = memory instanceof Concatenation list && list.isContiguous(offset, bytes);
    first = isPart ? memory.slice(offset, bytes) : memory;
    firstOffset = isPart ? 0 : offset;
    firstLength = bytes;
    period = Long.MAX_VALUE;
    second = HostMemory.EMPTY;
    length = bytes;
    return this;
  }

  /** Makes that extent a ring of this many bytes, which must be a multiple of any chunk. */
  public Extents wrappingAfter(long bytes) {
    period = Math.max(1, bytes);
    return this;
  }

  /** Adds the second extent. */
  public void then(Memory memory, long offset, long bytes) {
    second = memory;
    secondOffset = offset;
    length = firstLength + bytes;
  }

  public long length() {
    return length;
  }

  @Nullable Device device() {
    return first.device() != null ? first.device() : second.device();
  }

  Memory memoryAt(long position) {
    return position < firstLength ? first : second;
  }

  long offsetAt(long position) {
    return position < firstLength
        ? firstOffset + position % period
        : secondOffset + position - firstLength;
  }

  /** Returns how many bytes are consecutive from a position on. */
  long contiguousAt(long position) {
    return position < firstLength
        ? Math.min(firstLength - position, period - position % period)
        : length - position;
  }

  void checkAlive() {
    first.checkAlive();
    second.checkAlive();
  }
}
