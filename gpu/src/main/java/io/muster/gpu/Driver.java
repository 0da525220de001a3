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

  /** What the first use found: some devices, or why there are none. */
  private record Discovery(int devices, String problem, @Nullable Throwable cause) {
    static final Discovery RESULT = discover();

    static Discovery none(String problem, @Nullable Throwable cause) {
      return new Discovery(0, problem, cause);
    }
  }

  private Driver() {}

  private static Discovery discover() {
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
      return Discovery.none(
          "JCuda's library cannot be unpacked ("
              + e
              + "). Set java.io.tmpdir to a folder of your own.",
          e);
    } catch (LinkageError e) {
      return Discovery.none(
          String.valueOf(e.getMessage()).contains("libcuda.so")
              ? "there is no NVIDIA driver (libcuda.so.1). Install it, or start the container with --gpus."
              : "JCuda's library does not load. It needs Linux on x86-64, the NVIDIA driver, and a java.io.tmpdir that allows executable files.",
          e);
    } catch (MusterException e) {
      return Discovery.none(e.getMessage() + " See whether nvidia-smi works.", null);
    }
    if (devices[0] == 0) {
      return Discovery.none(
          "the NVIDIA driver sees no device. Check nvidia-smi and CUDA_VISIBLE_DEVICES.", null);
    }
    return version[0] >= MIN_VERSION
        ? new Discovery(devices[0], "", null)
        : Discovery.none(
            "the NVIDIA driver is for CUDA %d.%d. Install one for CUDA 12 or later."
                .formatted(version[0] / 1000, version[0] % 1000 / 10),
            null);
  }

  static int deviceCount() {
    return Discovery.RESULT.devices;
  }

  /** Returns a device, or throws why there is none. */
  static CUdevice device(int ordinal) {
    Discovery discovery = Discovery.RESULT;
    if (discovery.devices == 0) {
      String message = "Cannot use a GPU: " + discovery.problem;
      throw discovery.cause == null
          ? new MusterException(message)
          : new MusterException(message, discovery.cause);
    }
    if (ordinal < 0 || ordinal >= discovery.devices) {
      throw new IllegalArgumentException(
          "There is no GPU %d: this process sees GPUs 0 to %d. Choose one of those, or change CUDA_VISIBLE_DEVICES."
              .formatted(ordinal, discovery.devices - 1));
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
  static void call(String function, IntSupplier call) {
    check(function, codeOf(call));
  }

  static void check(String function, int code) {
    if (code != CUresult.CUDA_SUCCESS) {
      throw new MusterException(function + " failed with " + nameOf(code) + ".");
    }
  }

  static String nameOf(int code) {
    String name = CUresult.stringFor(code);
    return name.startsWith("CUDA_") ? name : "error " + code;
  }

  /** Returns a call's code, even if the program has told JCuda to throw, which holds for all. */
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
