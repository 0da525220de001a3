package io.muster.transport;

import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;

/**
 * The {@link SharedHeap}s of two ranks, as far as each has mapped the other's. A key is an offset.
 */
public final class MappedHeaps implements RemoteMemory {
  /** The length of a payload that is one of its keys. */
  public static final int KEY_BYTES = 2 * Long.BYTES;

  private final SharedHeap own;
  private final MemorySegment peers;
  private final Span source = new Span();

  /**
   * Joins two heaps.
   *
   * @param own {@link SharedHeap#NONE} if the peer has not mapped this rank's
   * @param peers empty if this rank has not mapped the peer's
   */
  public MappedHeaps(SharedHeap own, MemorySegment peers) {
    this.own = own;
    this.peers = peers;
  }

  @Override
  public boolean canExport(Memory memory) {
    return memory.offsetIn(own) >= 0;
  }

  @Override
  public void startExport(Memory memory, long offset, long length, RemoteKey key) {
    key.set(Kind.MAPPED, length, memory.offsetIn(own) + offset);
  }

  @Override
  public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
    if (isWithinHeap(key)) {
      target.write(offset, source.point(peers, key.word(0) + skip, length));
    }
    return isWithinHeap(key);
  }

  @Override
  public boolean pointAt(RemoteKey key, Span span) {
    span.point(peers, key.word(0), (int) key.byteSize());
    return isWithinHeap(key) && key.byteSize() == span.length();
  }

  private boolean isWithinHeap(RemoteKey key) {
    return key.word(0) >= 0 && key.word(0) <= peers.byteSize() - key.byteSize();
  }
}
