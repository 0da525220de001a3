package io.muster.store.client;

import io.muster.core.internal.Threads;
import io.muster.store.net.Concurrently;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** The thread pool that runs async calls, and the parts of a large call in parallel. */
public final class CallExecutor {
  /** The message of every call that comes after the store has been closed. */
  public static final String CLOSED = "The store is closed. Connect again.";

  private static final int THREADS = 16;
  private static final int THREADS_PER_BATCH = 8;

  private final ThreadPoolExecutor pool =
      new ThreadPoolExecutor(
          THREADS,
          THREADS,
          10,
          TimeUnit.SECONDS,
          new LinkedBlockingQueue<>(),
          task -> Threads.daemon("store-call", task));

  public CallExecutor() {
    pool.allowCoreThreadTimeOut(true);
  }

  /**
   * Starts a call. Stages chained to the future run outside the pool, so they may block, or close
   * the store.
   */
  public <T extends @Nullable Object> CompletableFuture<T> start(Supplier<T> call) {
    try {
      return CompletableFuture.supplyAsync(call, pool)
          .whenCompleteAsync((_, _) -> {}, Thread::startVirtualThread);
    } catch (RejectedExecutionException e) {
      return CompletableFuture.failedFuture(new IllegalStateException(CLOSED));
    }
  }

  /** Starts a call that may wait for long. It takes none of the pool's threads. */
  public <T> CompletableFuture<T> startWaiting(Supplier<T> call) {
    return CompletableFuture.supplyAsync(call, Thread::startVirtualThread);
  }

  /**
   * Makes a call for each index, several at once. When all have ended, throws the first failure.
   */
  public <T> List<T> map(int count, IntFunction<T> call) {
    if (count == 1) {
      return List.of(call.apply(0));
    }
    List<CompletableFuture<T>> results =
        Stream.generate(CompletableFuture<T>::new).limit(count).toList();
    AtomicInteger next = new AtomicInteger();
    Runnable drain =
        () -> {
          for (int i; (i = next.getAndIncrement()) < count; ) {
            int index = i;
            var _ = results.get(index).completeAsync(() -> call.apply(index), Runnable::run);
          }
        };
    // The caller works too, so a batch ends even if every thread is busy.
    for (int i = 1; i < Math.min(count, THREADS_PER_BATCH); i++) {
      try {
        pool.execute(drain);
      } catch (RejectedExecutionException closing) {
        break;
      }
    }
    drain.run();
    try {
      CompletableFuture.allOf(results.toArray(CompletableFuture<?>[]::new)).join();
    } catch (CompletionException e) {
      throw Concurrently.causeOf(e);
    }
    return results.stream().map(CompletableFuture::join).toList();
  }

  /** Takes no more calls, and waits for those that it has. */
  public void close() {
    pool.shutdown();
    Threads.uninterruptibly(() -> pool.awaitTermination(Long.MAX_VALUE, TimeUnit.NANOSECONDS));
  }
}
