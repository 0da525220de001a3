package io.muster.gpu;

import jcuda.driver.CUevent;
import jcuda.driver.CUevent_flags;
import jcuda.driver.CUresult;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** A CUDA event. Those that are closed are kept for the next use. */
final class Event implements AutoCloseable {
  private final Gpu gpu;
  private final CUevent handle = new CUevent();
  private boolean pending;

  private Event(Gpu gpu) {
    this.gpu = gpu;
    gpu.context.call(
        "cuEventCreate",
        () -> JCudaDriver.cuEventCreate(handle, CUevent_flags.CU_EVENT_DISABLE_TIMING));
  }

  static Event take(Gpu gpu) {
    Event spare = gpu.spareEvents.poll();
    return spare != null ? spare : new Event(gpu);
  }

  /** Places it after the work that is in a stream now. */
  void record(CUstream stream) {
    gpu.context.call("cuEventRecord", () -> JCudaDriver.cuEventRecord(handle, stream));
    pending = true;
  }

  boolean isReached() {
    if (pending) {
      int code = gpu.context.attempt(() -> JCudaDriver.cuEventQuery(handle));
      if (code == CUresult.CUDA_ERROR_NOT_READY) {
        return false;
      }
      gpu.context.check("cuEventQuery", code);
      pending = false;
    }
    return true;
  }

  void await() {
    gpu.context.call("cuEventSynchronize", () -> JCudaDriver.cuEventSynchronize(handle));
    pending = false;
  }

  @Override
  public void close() {
    pending = false;
    gpu.spareEvents.add(this);
  }
}
