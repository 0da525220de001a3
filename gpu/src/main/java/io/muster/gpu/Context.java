package io.muster.gpu;

import io.muster.core.MusterException;
import java.util.function.IntSupplier;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;

/** A device's primary context. It is current only during each call, and is never released. */
final class Context {

  final int ordinal;
  private final CUcontext handle = new CUcontext();

  Context(int ordinal) {
    this.ordinal = ordinal;
    CUdevice device = Driver.device(ordinal);
    check(
        "cuDevicePrimaryCtxRetain",
        Driver.codeOf(() -> JCudaDriver.cuDevicePrimaryCtxRetain(handle, device)));
  }

  /** Returns whether a raw {@code CUcontext} is this context. */
  boolean is(long other) {
    return Handles.of(handle) == other;
  }

  /** Makes a call, and returns its code. */
  int attempt(IntSupplier call) {
    check("cuCtxPushCurrent", Driver.codeOf(() -> JCudaDriver.cuCtxPushCurrent(handle)));
    try {
      return Driver.codeOf(call);
    } finally {
      check("cuCtxPopCurrent", Driver.codeOf(() -> JCudaDriver.cuCtxPopCurrent(new CUcontext())));
    }
  }

  /** Makes a call, and throws unless it succeeds. */
  void call(String function, IntSupplier call) {
    check(function, attempt(call));
  }

  /** Throws unless the code that a function has returned means success. */
  void check(String function, int code) {
    if (code == CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      throw new MusterException(
          "%s found no memory for %s. Free some, or run fewer processes on it."
              .formatted(function, this));
    }
    if (code != CUresult.CUDA_SUCCESS) {
      throw new MusterException(
          "%s failed on %s with %s.".formatted(function, this, Driver.nameOf(code)));
    }
  }

  @Override
  public String toString() {
    return "GPU " + ordinal;
  }
}
