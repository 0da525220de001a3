package io.muster.gpu;

import io.muster.core.DType;
import io.muster.core.MemoryPool;
import io.muster.core.MusterException;
import io.muster.core.Tensor;
import io.muster.core.memory.Memory;
import io.muster.core.memory.Tensors;
import java.util.Arrays;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUstream;

/**
 * Makes tensors on NVIDIA GPUs, which every collective and every message takes.
 *
 * <p>A tensor has a stream. An operation starts after the work that is queued there when it is
 * called, and once it has completed, every stream sees its result. A stream is a {@code CUstream}
 * or {@code cudaStream_t} of the device's primary context, which is the one that the CUDA runtime
 * uses. No call changes the thread's current context.
 *
 * <p>Without a driver or a device, and when CUDA fails, these methods throw {@link
 * MusterException}.
 */
public final class CudaTensors {
  /** CUDA's default stream. */
  public static final long DEFAULT_STREAM = 0;

  private CudaTensors() {}

  /** Returns the number of GPUs that this process can use. It is zero if there is no driver. */
  public static int deviceCount() {
    return Driver.deviceCount();
  }

  /** Returns the name of a GPU's model. */
  public static String deviceName(int device) {
    return Driver.deviceName(device);
  }

  /**
   * Returns a zeroed tensor. Only {@link Tensor#close} frees it, after waiting for the device.
   *
   * @param shape none means a single element
   */
  public static Tensor allocate(int device, long stream, DType dtype, long... shape) {
    long bytes = Tensors.byteSizeOf(dtype, shape);
    Gpu gpu = CudaDevice.of(device).gpu;
    PointerChecks.checkStream(gpu, stream);
    CudaMemory memory =
        gpu.allocate(bytes, "the tensor " + dtype + Arrays.toString(shape)).on(stream);
    try {
      gpu.blocking.clear(memory);
      gpu.blocking.await();
    } catch (MusterException e) {
      gpu.discard(memory);
      throw e;
    }
    return Tensors.create(memory, dtype, shape, () -> gpu.free(memory));
  }

  /** Returns a zeroed tensor on one of JCuda's streams. */
  public static Tensor allocate(int device, CUstream stream, DType dtype, long... shape) {
    return allocate(device, Handles.of(stream), dtype, shape);
  }

  /**
   * Returns a view of device memory, which the program must not free while an operation uses it.
   *
   * @param shape none means a single element
   */
  public static Tensor wrap(
      long devicePointer, int device, long stream, DType dtype, long... shape) {
    long bytes = Tensors.byteSizeOf(dtype, shape);
    Gpu gpu = CudaDevice.of(device).gpu;
    PointerChecks.checkStream(gpu, stream);
    if (bytes > 0) {
      PointerChecks.checkMemory(gpu, devicePointer, bytes, dtype);
    }
    return Tensors.create(gpu.memoryAt(devicePointer, bytes).on(stream), dtype, shape, null);
  }

  /** Returns a view of memory from JCuda. */
  public static Tensor wrap(
      CUdeviceptr devicePointer, int device, CUstream stream, DType dtype, long... shape) {
    return wrap(Handles.addressOf(devicePointer), device, Handles.of(stream), dtype, shape);
  }

  /**
   * Returns what page-locks a {@link MemoryPool}, so that any GPU can copy it in the background.
   */
  public static MemoryPool.Pinner pinner(int device) {
    return new HostPinner(new Context(device));
  }

  /** Returns the address of a tensor on a GPU, for the program's own kernels. */
  public static long devicePointer(Tensor tensor) {
    if (!(Tensors.readable(tensor) instanceof CudaMemory memory)) {
      throw new IllegalArgumentException(
          "The tensor " + tensor + " is on the host. Use its segment().");
    }
    return memory.address();
  }

  /**
   * Copies one tensor to another of its dtype and count. Each may be on the host or on any GPU. It
   * waits for their streams, and then for the copy.
   */
  public static void copy(Tensor source, Tensor target) {
    Memory from = Tensors.readable(source);
    Memory to = Tensors.writable(target);
    if (source.dtype() != target.dtype() || source.count() != target.count()) {
      throw new IllegalArgumentException(
          "Cannot copy %s to %s. Give them the same dtype and count.".formatted(source, target));
    }
    if (from.overlaps(to)) {
      throw new IllegalArgumentException(
          "The source and the target overlap. Pass separate tensors.");
    }
    from.awaitQueuedWork();
    to.awaitQueuedWork();
    if (from instanceof CudaMemory device && to instanceof CudaMemory other) {
      other.device().context().enablePeerAccess(device.device().context());
      other.device().copy(device, other);
    } else if (from instanceof CudaMemory device) {
      device.device().download(device, to.segment());
    } else if (to instanceof CudaMemory device) {
      device.device().upload(from.segment(), device);
    } else {
      to.segment().copyFrom(from.segment());
    }
  }
}
