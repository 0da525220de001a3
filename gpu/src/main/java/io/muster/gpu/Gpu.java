package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Memory;
import io.muster.core.memory.StagingRing;
import io.muster.core.memory.StreamEvent;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.IntSupplier;
import jcuda.driver.CUdeviceptr;
import jcuda.driver.CUresult;
import jcuda.driver.JCudaDriver;
import org.jspecify.annotations.Nullable;

/** One GPU, as all the groups of a process share it. It lives as long as the process. */
final class Gpu implements Device {
  private static final Map<Integer, Gpu> ALL = new ConcurrentHashMap<>();

  final Context context;
  final ReduceKernels kernels;
  final BackgroundFreer freer;

  // Copies out, copies in and reductions each have a stream, so that they overlap.
  final WorkQueue outbound;
  final WorkQueue inbound;
  final WorkQueue compute;

  /** For work that its caller waits for. */
  final WorkQueue blocking;

  final BounceBuffer bounce = new BounceBuffer(this);
  final Queue<Event> spareEvents = new ConcurrentLinkedQueue<>();
  private final IpcBuffers ipcBuffers = new IpcBuffers(this);
  private final Object freeLock = new Object();

  private Gpu(int ordinal) {
    context = new Context(ordinal);
    kernels = new ReduceKernels(context);
    freer = new BackgroundFreer(context);
    outbound = new WorkQueue(context, freeLock);
    inbound = new WorkQueue(context, freeLock);
    compute = new WorkQueue(context, freeLock);
    blocking = new WorkQueue(context, freeLock);
  }

  /** Returns a GPU. Its first use loads the kernels, which the driver may have to compile. */
  static Gpu of(int ordinal) {
    return ALL.computeIfAbsent(ordinal, Gpu::new);
  }

  /** Returns new device memory, or throws an error that names its purpose. */
  CudaMemory allocate(long bytes, String purpose) {
    CUdeviceptr pointer = new CUdeviceptr();
    IntSupplier allocation = () -> JCudaDriver.cuMemAlloc(pointer, bytes);
    int code = bytes == 0 ? CUresult.CUDA_SUCCESS : context.attempt(allocation);
    if (code == CUresult.CUDA_ERROR_OUT_OF_MEMORY) {
      freer.await();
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
    return CudaMemory.of(this, Handles.addressOf(pointer), bytes);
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

  /** Frees memory that only Muster has used. */
  void discard(CudaMemory memory) {
    if (memory.byteSize() > 0 && awaitIdle()) {
      freer.release("cuMemFree", () -> JCudaDriver.cuMemFree(Handles.pointer(memory.address())));
    }
  }

  /** Waits for the streams that operations use. */
  void awaitOperations() {
    outbound.await();
    inbound.await();
    compute.await();
  }

  @Override
  public boolean awaitIdle() {
    try {
      awaitOperations();
      return true;
    } catch (MusterException broken) {
      return false; // The context is lost, and each further use says why.
    }
  }

  @Override
  public StreamEvent mark(List<Memory> memories) {
    return new CudaStreamEvent(this, memories);
  }

  @Override
  public DeviceWorkspace newWorkspace() {
    return new CudaWorkspace(this);
  }

  @Override
  public StagingRing.Pinned newPinnedStagingRing(int bufferBytes) {
    return new CudaStagingRing.OnHost(
        new PinnedBuffer(this, (long) StagingRing.BUFFERS * bufferBytes));
  }

  @Override
  public StagingRing.@Nullable Shared newSharedStagingRing(int bufferBytes) {
    return ipcBuffers.exportRing((long) StagingRing.BUFFERS * bufferBytes);
  }

  @Override
  public @Nullable StagingRing importStagingRing(byte[] handle, int bufferBytes) {
    return ipcBuffers.importRing(handle, (long) StagingRing.BUFFERS * bufferBytes);
  }

  @Override
  public String toString() {
    return context.toString();
  }
}
