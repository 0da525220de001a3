package io.muster.gpu;

import io.muster.core.MusterException;
import java.util.Set;
import java.util.function.IntSupplier;
import jcuda.driver.CUcontext;
import jcuda.driver.CUdevice;
import jcuda.driver.CUresult;
import jcuda.driver.CUstreamCaptureMode;
import jcuda.driver.JCudaDriver;

/** A device's primary context. It is current only during each call, and is never released. */
final class Context {
  /** The refusals of peer access after which copies still work. */
  private static final Set<Integer> HARMLESS_PEER_ACCESS_CODES =
      Set.of(
          CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED,
          CUresult.CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
          CUresult.CUDA_ERROR_TOO_MANY_PEERS);

  final int ordinal;
  final CUcontext handle = new CUcontext();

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

  /**
   * Lets this context's copies reach another's memory directly, if the two devices can. Otherwise
   * they pass through the host.
   */
  void enablePeerAccess(Context other) {
    int[] can = new int[1];
    if (other.ordinal != ordinal) {
      call(
          "cuDeviceCanAccessPeer",
          () ->
              JCudaDriver.cuDeviceCanAccessPeer(
                  can, Driver.device(ordinal), Driver.device(other.ordinal)));
    }
    if (can[0] != 0) {
      int code = attempt(() -> JCudaDriver.cuCtxEnablePeerAccess(other.handle, 0));
      if (!HARMLESS_PEER_ACCESS_CODES.contains(code)) {
        check("cuCtxEnablePeerAccess", code);
      }
    }
  }

  /**
   * Makes a call, and returns its code. The thread's capture mode is relaxed meanwhile, because
   * CUDA would otherwise refuse allocations and waits while another thread captures a graph.
   */
  int attempt(IntSupplier call) {
    check("cuCtxPushCurrent", Driver.codeOf(() -> JCudaDriver.cuCtxPushCurrent(handle)));
    int[] mode = {CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED};
    IntSupplier exchangeMode = () -> JCudaDriver.cuThreadExchangeStreamCaptureMode(mode);
    boolean relaxed = Driver.codeOf(exchangeMode) == CUresult.CUDA_SUCCESS;
    try {
      return Driver.codeOf(call);
    } finally {
      var _ = relaxed ? Driver.codeOf(exchangeMode) : 0;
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
