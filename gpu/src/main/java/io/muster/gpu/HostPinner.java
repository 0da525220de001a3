package io.muster.gpu;

import io.muster.core.MemoryPool;
import java.lang.foreign.MemorySegment;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;

/** Page-locks a pool's memory, for every context of the process. */
record HostPinner(Context context) implements MemoryPool.Pinner {
  @Override
  public boolean pin(MemorySegment range) {
    int code =
        context.attempt(
            () ->
                JCudaDriver.cuMemHostRegister(
                    Handles.pointer(range.address()),
                    range.byteSize(),
                    JCudaDriver.CU_MEMHOSTREGISTER_PORTABLE));
    if (code != CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      context.check("cuMemHostRegister", code);
    }
    return code == CUresult.CUDA_SUCCESS;
  }

  @Override
  public void unpin(MemorySegment range) {
    context.call(
        "cuMemHostUnregister",
        () -> JCudaDriver.cuMemHostUnregister(Handles.pointer(range.address())));
  }
}
