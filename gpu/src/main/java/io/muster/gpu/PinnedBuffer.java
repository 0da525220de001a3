package io.muster.gpu;

import io.muster.core.MusterException;
import java.lang.foreign.MemorySegment;
import jcuda.Pointer;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;

/** Page-locked host memory, which a GPU copies to and from in the background. */
final class PinnedBuffer implements AutoCloseable {
  /** The bytes as the GPU sees them. */
  final CudaMemory memory;

  /** The bytes as the host sees them. */
  final MemorySegment segment;

  private record Key(long bytes) {}

  private final SpareBuffers spares;
  private final Pointer pointer = new Pointer();

  /** Returns a spare one, or else a new one. */
  static PinnedBuffer of(Gpu gpu, long bytes) {
    PinnedBuffer spare = gpu.spares.take(new Key(bytes), PinnedBuffer.class);
    return spare != null ? spare : new PinnedBuffer(gpu, bytes);
  }

  private PinnedBuffer(Gpu gpu, long bytes) {
    spares = gpu.spares;
    int code = gpu.context.attempt(() -> JCudaDriver.cuMemHostAlloc(pointer, bytes, 0));
    if (code == CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      throw new MusterException(
          "The host cannot pin %d KiB for copies to and from %s. Free some of the host's memory."
              .formatted(bytes >> 10, gpu));
    }
    gpu.context.check("cuMemHostAlloc", code);
    memory = gpu.memoryAt(Handles.addressOf(pointer), bytes);
    segment = MemorySegment.ofBuffer(pointer.getByteBuffer(0, bytes));
  }

  /** Keeps it as a spare. No copy may be under way. */
  @Override
  public void close() {
    spares.keep(
        new Key(memory.byteSize()),
        this,
        memory.byteSize(),
        "cuMemFreeHost",
        () -> JCudaDriver.cuMemFreeHost(pointer));
  }
}
