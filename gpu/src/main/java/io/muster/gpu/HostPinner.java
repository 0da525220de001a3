package io.muster.gpu;

import io.muster.core.MemoryPool;
import java.lang.foreign.MemorySegment;
import jcuda.Pointer;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;

/** Page-locks a pool's memory, for every context of the process. */
record HostPinner(Context context) implements MemoryPool.Pinner {
  @Override
  public boolean pin(MemorySegment range) {
    Pointer start = Handles.pointer(range.address());
    int flags = JCudaDriver.CU_MEMHOSTREGISTER_PORTABLE;
    int code = context.attempt(() -> JCudaDriver.cuMemHostRegister(start, range.byteSize(), flags));
    if (code != CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      context.check("cuMemHostRegister", code);
    }
    return code == CUresult.CUDA_SUCCESS;
  }

  @Override
  public void unpin(MemorySegment range) {
    Pointer start = Handles.pointer(range.address());
    context.call("cuMemHostUnregister", () -> JCudaDriver.cuMemHostUnregister(start));
  }
}
