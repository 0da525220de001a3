package io.muster.gpu;

import io.muster.core.memory.Memory;
import java.util.Objects;
import java.util.function.IntSupplier;
import jcuda.driver.CUstream;
import jcuda.driver.CUstream_flags;
import jcuda.driver.JCudaDriver;

/**
 * One of Muster's own streams. It never waits for one of the program's, not even for the default
 * one, and has the highest priority, because peers are waiting for its work. Thread-safe.
 */
final class WorkQueue {
  final CUstream stream = new CUstream();
  private final Context context;

  /**
   * Held from checking that memory is alive until work on it is queued, so none is freed between.
   */
  private final Object freeLock;

  WorkQueue(Context context, Object freeLock) {
    this.context = context;
    this.freeLock = freeLock;
    int[] greatest = new int[1];
    context.call(
        "cuCtxGetStreamPriorityRange",
        () -> JCudaDriver.cuCtxGetStreamPriorityRange(new int[1], greatest));
    context.call(
        "cuStreamCreateWithPriority",
        () ->
            JCudaDriver.cuStreamCreateWithPriority(
                stream, CUstream_flags.CU_STREAM_NON_BLOCKING, greatest[0]));
  }

  /** Makes a call that queues work. */
  void enqueue(String function, IntSupplier call) {
    synchronized (freeLock) {
      context.call(function, call);
    }
  }

  /** Starts to copy all of the source to the start of the target. */
  void copy(CudaMemory source, CudaMemory target) {
    Objects.checkFromIndexSize(0, source.byteSize(), target.byteSize());
    if (source.byteSize() > 0 && !source.device().equals(target.device())) {
      // Without peer access, only this copy handles memory from a pool or from virtual memory
      // management.
      enqueue(
          "cuMemcpyPeerAsync",
          () ->
              JCudaDriver.cuMemcpyPeerAsync(
                  Handles.pointer(target.liveAddress()),
                  target.device().context().handle,
                  Handles.pointer(source.liveAddress()),
                  source.device().context().handle,
                  source.byteSize(),
                  stream));
    } else if (source.byteSize() > 0) {
      enqueue(
          "cuMemcpyAsync",
          () ->
              JCudaDriver.cuMemcpyAsync(
                  Handles.pointer(target.liveAddress()),
                  Handles.pointer(source.liveAddress()),
                  source.byteSize(),
                  stream));
    }
  }

  /** Starts to copy a range of the source, which need not be contiguous. */
  void gather(Memory source, long offset, CudaMemory target) {
    CudaMemory.forEach(
        source,
        offset,
        target.byteSize(),
        (part, done, _) -> copy(part, target.slice(done, part.byteSize())));
  }

  /** Starts to copy to a range of the target, which need not be contiguous. */
  void scatter(CudaMemory source, Memory target, long offset) {
    CudaMemory.forEach(
        target,
        offset,
        source.byteSize(),
        (part, done, _) -> copy(source.slice(done, part.byteSize()), part));
  }

  void clear(CudaMemory target) {
    if (target.byteSize() > 0) {
      enqueue(
          "cuMemsetD8Async",
          () ->
              JCudaDriver.cuMemsetD8Async(
                  Handles.pointer(target.liveAddress()), (byte) 0, target.byteSize(), stream));
    }
  }

  /** Waits for all that has been queued. */
  void await() {
    context.call("cuStreamSynchronize", () -> JCudaDriver.cuStreamSynchronize(stream));
  }
}
