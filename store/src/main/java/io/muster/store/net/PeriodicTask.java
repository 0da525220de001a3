package io.muster.store.net;

import io.muster.core.OperationTimeoutException;
import io.muster.core.internal.Log;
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
    while (!isClosedAfter(pause)) {
      try {
        task.run();
      } catch (RuntimeException | Error e) {
        report(e);
      }
    }
  }

  private boolean isClosedAfter(Duration pause) {
    try {
      return closed.await(pause.toMillis(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException | OutOfMemoryError e) {
      return closed.getCount() == 0;
    }
  }

  private void report(Throwable failure) {
    // A timeout means that the store does not answer, and an illegal state that it is closing.
    // The program's own calls report both, so they need no warning here.
    boolean expected =
        failure instanceof OperationTimeoutException || failure instanceof IllegalStateException;
    try {
      Log.log(
          expected ? Level.DEBUG : Level.WARNING,
          thread.getName() + " failed, and will try again.",
          failure);
    } catch (OutOfMemoryError e) {
      // The thread must outlive a full heap, even if it cannot say so.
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
