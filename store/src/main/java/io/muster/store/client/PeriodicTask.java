package io.muster.store.client;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Threads;
import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** A task that a thread repeats, whatever it throws, until this is closed. */
public final class PeriodicTask implements AutoCloseable {
  private final CountDownLatch closed = new CountDownLatch(1);
  private final Thread thread;

  /** Starts it, after a first pause. */
  public PeriodicTask(String name, Duration pause, Runnable task) {
    thread = Threads.daemon("store-" + name, () -> repeat(pause, task));
    thread.start();
  }

  private void repeat(Duration pause, Runnable task) {
    while (!Threads.uninterruptibly(() -> closed.await(pause.toMillis(), TimeUnit.MILLISECONDS))) {
      try {
        task.run();
      } catch (RuntimeException e) {
        // The first two are a store that is away or closing, which the program's own calls report.
        Level level =
            e instanceof OperationTimeoutException || e instanceof IllegalStateException
                ? Level.DEBUG
                : Level.WARNING;
        System.getLogger("io.muster")
            .log(level, thread.getName() + " failed, and will try again.", e);
      }
    }
  }

  /** Has it end, without waiting for that. */
  public void stop() {
    closed.countDown();
  }

  @Override
  public void close() {
    stop();
    Threads.join(thread);
  }
}
