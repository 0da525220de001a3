package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;

/**
 * Gives memory back to CUDA on a thread of its own. CUDA may first wait for all that the program
 * has queued on the device, and a recovery or a time-out must not wait for that. The thread lives
 * only while there is something to free.
 */
final class BackgroundFreer {
  private final Context context;
  private final ExecutorService thread;

  BackgroundFreer(Context context) {
    this.context = context;
    ThreadFactory factory = task -> Threads.daemon("gpu-free", task);
    thread =
        new ThreadPoolExecutor(
            0, 1, 1, TimeUnit.MILLISECONDS, new LinkedBlockingQueue<>(), factory);
  }

  /** Queues a call that frees something. A failure is only logged, since nothing can fix it. */
  void release(String function, IntSupplier call) {
    thread.execute(
        () -> {
          try {
            context.call(function, call);
          } catch (MusterException e) {
            Log.warn(String.valueOf(e.getMessage()));
          }
        });
  }

  /** Waits until what has been released so far is free. */
  void await() {
    CompletableFuture.runAsync(() -> {}, thread).join();
  }
}
