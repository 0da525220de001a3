package io.muster.gpu;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import jcuda.driver.CUevent;
import jcuda.driver.CUevent_flags;
import jcuda.driver.CUresult;
import jcuda.driver.CUstream;
import jcuda.driver.JCudaDriver;

/** A CUDA event, which tells whether a stream has got to some point. */
final class Event implements AutoCloseable {
  /** One context's events. Those that are closed are kept for the next use. Thread-safe. */
  static final class Pool {
    private final Context context;
    private final Queue<Event> idle = new ConcurrentLinkedQueue<>();

    Pool(Context context) {
      this.context = context;
    }

    Event take() {
      Event event = idle.poll();
      return event != null ? event : new Event(this);
    }
  }

  private final Pool pool;
  private final CUevent handle = new CUevent();

  /** Whether it has been recorded, and not yet been seen to be reached. */
  private boolean pending;

  private Event(Pool pool) {
    this.pool = pool;
    pool.context.call(
        "cuEventCreate",
        () -> JCudaDriver.cuEventCreate(handle, CUevent_flags.CU_EVENT_DISABLE_TIMING));
  }

  /** Places it after the work that is in a stream now. */
  void record(CUstream stream) {
    pool.context.call("cuEventRecord", () -> JCudaDriver.cuEventRecord(handle, stream));
    pending = true;
  }

  /**
   * Has a stream's later work wait for where the event is now. It may be recorded again at once.
   */
  void holdUp(CUstream stream) {
    pool.context.call("cuStreamWaitEvent", () -> JCudaDriver.cuStreamWaitEvent(stream, handle, 0));
  }

  boolean isReached() {
    if (pending) {
      int code = pool.context.attempt(() -> JCudaDriver.cuEventQuery(handle));
      if (code == CUresult.CUDA_ERROR_NOT_READY) {
        return false;
      }
      pool.context.check("cuEventQuery", code);
      pending = false;
    }
    return true;
  }

  void await() {
    pool.context.call("cuEventSynchronize", () -> JCudaDriver.cuEventSynchronize(handle));
    pending = false;
  }

  @Override
  public void close() {
    pending = false;
    pool.idle.add(this);
  }
}
