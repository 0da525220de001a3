package io.muster.gpu;

import io.muster.core.MusterException;
import io.muster.core.internal.Threads;
import java.lang.System.Logger.Level;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.IntSupplier;

/**
 * Gives memory back to CUDA, which may first wait for all that the program has queued on the
 * device. A recovery or a time-out must not, so a thread does it, which lives while there is any.
 */
final class BackgroundFreer {
  private final Context context;
  private final ExecutorService thread =
      new ThreadPoolExecutor(
          0,
          1,
          1,
          TimeUnit.MILLISECONDS,
          new LinkedBlockingQueue<>(),
          task -> Threads.daemon("gpu-free", task));

  BackgroundFreer(Context context) {
    this.context = context;
  }

  /** Has a call made. Its failure is only logged, as nothing can mend it. */
  void release(String function, IntSupplier call) {
    thread.execute(
        () -> {
          try {
            context.call(function, call);
          } catch (MusterException e) {
            System.getLogger("io.muster").log(Level.WARNING, e.getMessage());
          }
        });
  }

  /** Waits until what has been released so far is free. */
  void await() {
    CompletableFuture.runAsync(() -> {}, thread).join();
  }
}
