package io.muster.group.runtime;

import io.muster.core.internal.Operation;
import io.muster.core.internal.Threads;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * Completes futures on threads of their own, in the order that their operations ended. The
 * program's callbacks run on those threads, and may block: if one takes more than a few
 * milliseconds, the next future is completed by another thread.
 */
final class FutureCompleter implements AutoCloseable {
  private static final long STUCK_NS = TimeUnit.MILLISECONDS.toNanos(2);

  private final BlockingQueue<Runnable> ready = new LinkedBlockingQueue<>();
  private final Set<Thread> threads = ConcurrentHashMap.newKeySet();
  private final ExecutorService runners = Executors.newCachedThreadPool(this::newThread);
  private final Runnable stop = runners::shutdown;
  private boolean started;

  /** Returns a future for an operation. The engine's lock must be held. */
  <T> CompletableFuture<T> futureOf(Operation<T> operation) {
    CompletableFuture<T> future = new CompletableFuture<>();
    if (operation.isDone()) {
      complete(future, operation);
      return future;
    }
    if (!started) {
      newThread(this::dispatch).start();
      started = true;
    }
    operation.whenDone(() -> ready.add(() -> complete(future, operation)));
    return future;
  }

  private static <T> void complete(CompletableFuture<T> future, Operation<T> operation) {
    RuntimeException failure = operation.failure();
    if (failure != null) {
      future.completeExceptionally(failure);
    } else {
      future.complete(operation.result());
    }
  }

  private void dispatch() {
    while (true) {
      try {
        Runnable next = Threads.uninterruptibly(ready::take);
        if (next == stop) {
          stop.run();
          return;
        }
        runOnAnotherThread(next);
      } catch (OutOfMemoryError e) {
        LockSupport.parkNanos(STUCK_NS);
      }
    }
  }

  private void runOnAnotherThread(Runnable completion) {
    CountDownLatch finished;
    try {
      CountDownLatch latch = new CountDownLatch(1);
      runners.execute(
          () -> {
            completion.run();
            latch.countDown();
          });
      finished = latch;
    } catch (OutOfMemoryError noThread) {
      completion.run();
      return;
    }
    Threads.uninterruptibly(() -> finished.await(STUCK_NS, TimeUnit.NANOSECONDS));
  }

  private Thread newThread(Runnable task) {
    threads.removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
    Thread thread = Threads.daemon("future", task);
    threads.add(thread);
    return thread;
  }

  /**
   * Completes the futures whose operations have ended, and waits briefly for the threads. One whose
   * callback is still busy, or is the caller of this method, ends later.
   */
  @Override
  public void close() {
    ready.add(stop);
    long deadlineNs = System.nanoTime() + TimeUnit.SECONDS.toNanos(1);
    for (Thread thread : threads) {
      if (thread != Thread.currentThread() && thread.isAlive()) {
        Threads.uninterruptibly(
            () -> thread.join(Duration.ofNanos(deadlineNs - System.nanoTime())));
      }
    }
  }
}
