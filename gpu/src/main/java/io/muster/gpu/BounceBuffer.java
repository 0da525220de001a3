package io.muster.gpu;

import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/** Copies between a GPU and any host memory, through a pinned buffer, while the caller waits. */
final class BounceBuffer {
  private static final int BYTES = 1 << 20;

  private final Gpu gpu;
  private @Nullable PinnedBuffer buffer;

  BounceBuffer(Gpu gpu) {
    this.gpu = gpu;
  }

  void download(CudaMemory source, MemorySegment target) {
    for (long done = 0; done < source.byteSize(); done += BYTES) {
      long length = Math.min(BYTES, source.byteSize() - done);
      synchronized (this) { // For a chunk at a time, so that a long copy holds up no message.
        gpu.blocking.copy(source.slice(done, length), buffer().memory);
        gpu.blocking.await();
        MemorySegment.copy(buffer().segment, 0, target, done, length);
      }
    }
  }

  void upload(MemorySegment source, CudaMemory target) {
    for (long done = 0; done < target.byteSize(); done += BYTES) {
      long length = Math.min(BYTES, target.byteSize() - done);
      synchronized (this) {
        MemorySegment.copy(source, done, buffer().segment, 0, length);
        gpu.blocking.copy(buffer().memory.slice(0, length), target.slice(done, length));
        gpu.blocking.await();
      }
    }
  }

  private PinnedBuffer buffer() {
    if (buffer == null) {
      buffer = new PinnedBuffer(gpu, BYTES);
    }
    return buffer;
  }
}
