package io.muster.group.telemetry;

import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import io.muster.transport.BackgroundFaults;
import java.lang.System.Logger.Level;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Logs a node's messages a moment later, on a thread that ends when it has. A JVM's first log
 * record takes many times longer than the recovery it reports, and a slow handler must not hold the
 * engine.
 */
final class DeferredLog implements Consumer<String>, AutoCloseable {
  private static final long DELAY_NS = TimeUnit.MILLISECONDS.toNanos(50);

  private record Entry(Level level, String message) {}

  private final Queue<Entry> waiting = new ArrayDeque<>();
  private final BackgroundFaults faults;
  private final Runnable logAll = this::logAll;
  private @Nullable Thread thread;
  private boolean running;

  DeferredLog(BackgroundFaults faults) {
    this.faults = faults;
  }

  /** Logs a warning. */
  @Override
  public void accept(String message) {
    add(Level.WARNING, message);
  }

  synchronized void add(Level level, String message) {
    waiting.add(new Entry(level, message));
    if (thread == null || !thread.isAlive() || !running) {
      try {
        Thread next = Threads.daemon("log", logAll);
        next.start();
        thread = next;
        running = true;
      } catch (OutOfMemoryError noThread) {
        // The message waits for the next one, or for the close.
      }
    }
  }

  private void logAll() {
    LockSupport.parkNanos(DELAY_NS);
    faults.awaitHeap();
    logWaiting();
  }

  private void logWaiting() {
    for (Entry entry; (entry = next()) != null; ) {
      Log.log(entry.level, entry.message, null);
    }
  }

  private synchronized @Nullable Entry next() {
    running = !waiting.isEmpty();
    return waiting.poll();
  }

  /** Waits until all are logged. */
  @Override
  public void close() {
    Thread last;
    synchronized (this) {
      last = thread;
    }
    if (last != null) {
      LockSupport.unpark(last);
      Threads.join(last);
    }
    logWaiting();
  }
}
