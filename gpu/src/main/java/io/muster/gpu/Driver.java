package io.muster.gpu;

import io.muster.core.MusterException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.function.IntSupplier;
import jcuda.CudaException;
import jcuda.driver.CUdevice;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/** Loads the CUDA driver, and turns its return codes into exceptions. */
final class Driver {
  private static final int MIN_VERSION = 12_000;

  /** What the first use found: how many devices there are, or why there are none. */
  private record Discovery(int devices, @Nullable MusterException failure) {
    static final Discovery RESULT = discover();
  }

  private Driver() {}

  private static Discovery discover() {
    try {
      return new Discovery(countDevices(), null);
    } catch (MusterException e) {
      return new Discovery(0, e);
    }
  }

  /** Loads the driver, and returns how many devices it has, or throws why none can be used. */
  private static int countDevices() {
    int[] version = new int[1];
    int[] devices = new int[1];
    try {
      JcudaLibrary.unpack();
      int code = codeOf(() -> JCudaDriver.cuInit(0));
      if (code != CUresult.CUDA_ERROR_NO_DEVICE) {
        check("cuInit", code);
        call("cuDriverGetVersion", () -> JCudaDriver.cuDriverGetVersion(version));
        call("cuDeviceGetCount", () -> JCudaDriver.cuDeviceGetCount(devices));
      }
    } catch (IOException e) {
      String fix = "Set java.io.tmpdir to a folder of your own.";
      throw new MusterException("JCuda's library cannot be unpacked (" + e + "). " + fix, e);
    } catch (LinkageError e) {
      throw new MusterException(
          String.valueOf(e.getMessage()).contains("libcuda.so")
              ? "there is no NVIDIA driver (libcuda.so.1). Install it, or start the container with --gpus."
              : "JCuda's library does not load. It needs Linux on x86-64, the NVIDIA driver, and a java.io.tmpdir that allows executable files.",
          e);
    } catch (MusterException e) {
      throw new MusterException(e.getMessage() + " See whether nvidia-smi works.");
    }
    if (devices[0] == 0) {
      throw new MusterException(
          "the NVIDIA driver sees no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
    }
    if (version[0] < MIN_VERSION) {
      throw new MusterException(
          "the NVIDIA driver is for CUDA %d.%d. Install one for CUDA 12 or later."
              .formatted(version[0] / 1000, version[0] % 1000 / 10));
    }
    return devices[0];
  }

  static int deviceCount() {
    return Discovery.RESULT.devices;
  }

  /** Returns a device, or throws why there is none. */
  static CUdevice device(int ordinal) {
    MusterException failure = Discovery.RESULT.failure;
    if (failure != null) {
      throw new MusterException("Cannot use a GPU: " + failure.getMessage(), failure.getCause());
    }
    if (ordinal < 0 || ordinal >= deviceCount()) {
      throw new IllegalArgumentException(
          "There is no GPU %d: this process sees GPUs 0 to %d. Choose one of those, or change CUDA_VISIBLE_DEVICES."
              .formatted(ordinal, deviceCount() - 1));
    }
    CUdevice device = new CUdevice();
    call("cuDeviceGet", () -> JCudaDriver.cuDeviceGet(device, ordinal));
    return device;
  }

  static String deviceName(int ordinal) {
    CUdevice device = device(ordinal);
    byte[] name = new byte[256];
    call("cuDeviceGetName", () -> JCudaDriver.cuDeviceGetName(name, name.length - 1, device));
    return MemorySegment.ofArray(name).getString(0);
  }

  /** Makes a call that needs no context, and throws unless it succeeds. */
  private static void call(String function, IntSupplier call) {
    check(function, codeOf(call));
  }

  private static void check(String function, int code) {
    if (code != CUresult.CUDA_SUCCESS) {
      throw new MusterException(function + " failed with " + nameOf(code) + ".");
    }
  }

  static String nameOf(int code) {
    String name = CUresult.stringFor(code);
    return name.startsWith("CUDA_") ? name : "error " + code;
  }

  /** Returns a call's code, even if the program has told JCuda to throw, a process-wide setting. */
  static int codeOf(IntSupplier call) {
    try {
      return call.getAsInt();
    } catch (CudaException e) {
      try {
        return CUresult.class.getField(String.valueOf(e.getMessage())).getInt(null);
      } catch (ReflectiveOperationException unnamed) {
        return CUresult.CUDA_ERROR_UNKNOWN;
      }
    }
  }
}
