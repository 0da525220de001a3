package io.muster.core.internal;

import java.time.Duration;
import org.jspecify.annotations.Nullable;

/** Muster's own threads, and waits that an interrupt neither ends nor is lost in. */
public final class Threads {
  /** A wait that an interrupt would end. */
  public interface Wait<T extends @Nullable Object> {
    /** Waits. */
    T get() throws InterruptedException;
  }

  private Threads() {}

  /** Returns a daemon thread that has not been started. */
  public static Thread daemon(String name, Runnable task) {
    return Thread.ofPlatform().daemon().name("muster-" + name).unstarted(task);
  }

  /** Repeats the wait until it ends without an interrupt, then restores the thread's flag. */
  public static <T extends @Nullable Object> T uninterruptibly(Wait<T> wait) {
    boolean interrupted = Thread.interrupted();
    try {
      while (true) {
        try {
          return wait.get();
        } catch (InterruptedException e) {
          interrupted = true;
        }
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** Waits for a thread that was told to end. */
  public static void join(Thread thread) {
    uninterruptibly(() -> thread.join(Duration.ofSeconds(10)));
  }

  /** Sleeps. */
  public static void pause(Duration duration) {
    uninterruptibly(
        () -> {
          Thread.sleep(duration);
          return true;
        });
  }
}
