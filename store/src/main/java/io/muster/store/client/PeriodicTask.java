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

  /** Starts the thread, which pauses before each run of the task. */
  public PeriodicTask(String name, Duration pause, Runnable task) {
    thread = Threads.daemon("store-" + name, () -> repeat(pause, task));
    thread.start();
  }

  private void repeat(Duration pause, Runnable task) {
    while (!Threads.uninterruptibly(() -> closed.await(pause.toMillis(), TimeUnit.MILLISECONDS))) {
      try {
        task.run();
      } catch (RuntimeException e) {
        // A timeout means that the store does not answer, and an illegal state that it is closing.
        // The program's own calls report both, so they need no warning here.
        Level level =
            e instanceof OperationTimeoutException || e instanceof IllegalStateException
                ? Level.DEBUG
                : Level.WARNING;
        System.getLogger("io.muster")
            .log(level, thread.getName() + " failed, and will try again.", e);
      }
    }
  }

  /** Asks the thread to end, and does not wait for it. */
  public void stop() {
    closed.countDown();
  }

  @Override
  public void close() {
    stop();
    Threads.join(thread);
  }
}
