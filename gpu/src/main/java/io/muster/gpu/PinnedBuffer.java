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

  private final BackgroundFreer freer;
  private final Pointer pointer = new Pointer();

  PinnedBuffer(Gpu gpu, long bytes) {
    freer = gpu.freer;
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

  /** Frees it. No copy may be under way. */
  @Override
  public void close() {
    freer.release("cuMemFreeHost", () -> JCudaDriver.cuMemFreeHost(pointer));
  }
}
