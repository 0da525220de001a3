package io.muster.transport.chunk;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.RemoteKey;
import io.muster.transport.RemoteMemory;
import org.jspecify.annotations.Nullable;

/**
 * Exports any memory of the host, by copying it chunk by chunk to a staging buffer that the peer
 * has mapped.
 */
final class HostStaging implements RemoteMemory {
  /**
   * A transfer is cut into this many chunks, if they fit, so that the two ranks' copies overlap.
   */
  private static final int CHUNKS = 8;

  /**
   * While staging is slow, one transfer in this many is still staged, so that a change is noticed.
   */
  private static final int TRANSFERS_PER_TRIAL = 8;

  private final SharedHeap heap;
  private RemoteMemory mapped = RemoteMemory.NONE;
  private @Nullable HostMemory buffer;
  private int chunkBytes;
  private long chunks;
  private int slowTransfers;

  HostStaging(SharedHeap heap) {
    this.heap = heap;
  }

  /**
   * Takes a buffer for a transfer of this length, or returns false if there is none that the peer
   * could read.
   */
  boolean begin(RemoteMemory heaps, long length) {
    mapped = heaps;
    buffer = heaps == RemoteMemory.NONE ? null : heap.takeBuffer();
    chunkBytes =
        (int)
            Math.min(
                Long.highestOneBit(length / CHUNKS), SharedHeap.BUFFER_BYTES / ChunkEndpoint.SLOTS);
    chunks = 0;
    return buffer != null && mapped.canExport(buffer);
  }

  @Override
  public boolean canExport(Memory source) {
    return buffer != null;
  }

  @Override
  public void startExport(Memory source, long offset, long length, RemoteKey key) {
    int bytes = (int) Math.min(length, chunkBytes);
    long place = (long) ChunkEndpoint.slot(chunks++) * chunkBytes;
    heap.copyIn(source, offset, requireNonNull(buffer).segment(), place, bytes);
    mapped.startExport(buffer, place, bytes, key);
  }

  @Override
  public boolean startRead(RemoteKey key, long skip, Memory target, long offset, int length) {
    return mapped.startRead(key, skip, target, offset, length);
  }

  /**
   * Returns whether the next transfer should avoid staging. The heap's writes bypass the cache if
   * its readers do not share that.
   */
  boolean isSlow() {
    return heap.isStreaming() && ++slowTransfers % TRANSFERS_PER_TRIAL != 0;
  }

  /** Gives the buffer back. */
  void end() {
    heap.giveBuffer(buffer);
    buffer = null;
  }
}
