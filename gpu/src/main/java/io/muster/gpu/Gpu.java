package io.muster.gpu;

import io.muster.core.MusterException;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.IntSupplier;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;

/** What Muster holds on one GPU: its context, kernels, streams and events. It allocates memory. */
final class Gpu {
  /** The device that this GPU's memory reports to be on. */
  final CudaMemory.Owner device;

  final Context context;
  final ReduceKernels kernels;
  final SpareBuffers spares;
  final Event.Pool events;

  /** The stream for copies into staging rings. Operations have three streams, which overlap. */
  final WorkQueue outbound;

  /** The stream for copies out of staging rings. */
  final WorkQueue inbound;

  /** The stream for reductions, undo copies and copies between a rank's own tensors. */
  final WorkQueue compute;

  /** The stream for work that its caller waits for. */
  final WorkQueue blocking;

  /** Held to mark memory as freed, and by each {@link WorkQueue} while it queues work. */
  private final Object freeLock = new Object();

  Gpu(int ordinal, CudaMemory.Owner device) {
    this.device = device;
    context = new Context(ordinal);
    kernels = new ReduceKernels(context);
    spares = new SpareBuffers(context);
    events = new Event.Pool(context);
    outbound = new WorkQueue(context, freeLock);
    inbound = new WorkQueue(context, freeLock);
    compute = new WorkQueue(context, freeLock);
    blocking = new WorkQueue(context, freeLock);
  }

  /** Returns memory at an address that this GPU can copy. Its stream is the default one. */
  CudaMemory memoryAt(long address, long bytes) {
    return new CudaMemory(device, address, bytes, new AtomicBoolean(true), 0);
  }

  /** Returns new device memory, or throws an error that names its purpose. */
  CudaMemory allocate(long bytes, String purpose) {
    CudaMemory spare = spares.take(bytes, CudaMemory.class);
    if (spare != null) {
      return spare;
    }
    CUdeviceptr pointer = new CUdeviceptr();
    IntSupplier allocation = () -> JCudaDriver.cuMemAlloc(pointer, bytes);
    int code = bytes == 0 ? CUresult.CUDA_SUCCESS : context.attempt(allocation);
    if (code == CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      spares.freeAll().join();
      code = context.attempt(allocation);
    }
    if (code == CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      long[] free = new long[1];
      context.call("cuMemGetInfo", () -> JCudaDriver.cuMemGetInfo(free, new long[1]));
      throw new MusterException(
          "%s has %d MiB free, but %s needs %d MiB. Free some of its memory, or use smaller tensors."
              .formatted(this, free[0] >> 20, purpose, Math.ceilDiv(bytes, 1 << 20)));
    }
    context.check("cuMemAlloc", code);
    return memoryAt(Handles.addressOf(pointer), bytes);
  }

  /** Frees a tensor's memory, which any stream may still be using. */
  void free(CudaMemory memory) {
    synchronized (freeLock) {
      memory.alive().set(false);
    }
    if (memory.byteSize() > 0) {
      context.call("cuCtxSynchronize", JCudaDriver::cuCtxSynchronize);
      context.call("cuMemFree", () -> JCudaDriver.cuMemFree(Handles.pointer(memory.address())));
    }
  }

  /** Keeps as a spare some memory that only Muster's own streams have used. */
  void discard(CudaMemory memory) {
    if (memory.byteSize() > 0 && awaitIdle()) {
      spares.keep(
          memory.byteSize(),
          memory,
          memory.byteSize(),
          "cuMemFree",
          () -> JCudaDriver.cuMemFree(Handles.pointer(memory.address())));
    }
  }

  /** Has later work in one of Muster's streams wait, on the device, for what is in another now. */
  void order(WorkQueue earlier, WorkQueue later) {
    try (Event event = events.take()) {
      event.record(earlier.stream);
      event.holdUp(later.stream);
    }
  }

  /** Waits for the streams that operations use. */
  void awaitOperations() {
    outbound.await();
    inbound.await();
    compute.await();
  }

  /** Waits for those streams, or returns false if the device is broken. */
  boolean awaitIdle() {
    try {
      awaitOperations();
      return true;
    } catch (MusterException broken) {
      return false; // The context is lost, and each further use says why.
    }
  }

  @Override
  public String toString() {
    return context.toString();
  }
}
