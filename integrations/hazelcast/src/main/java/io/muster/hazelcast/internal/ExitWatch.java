package io.muster.hazelcast.internal;

import io.muster.core.internal.Threads;
import java.util.Optional;
import java.util.UUID;

/**
 * Keeps the non-daemon threads of a Hazelcast instance from keeping the JVM alive. Hazelcast cannot
 * be told to use daemon threads, so a watcher shuts the instance down when the program's own last
 * thread has ended.
 */
final class ExitWatch {
  /**
   * The prefix of every watched instance's name. Hazelcast puts that name in the names of its
   * threads.
   */
  private static final String INSTANCE_NAME = "muster-hazelcast-";

  /** The JVM's own thread that waits for all non-daemon threads once {@code main} has returned. */
  private static final String LAST_THREAD = "DestroyJavaVM";

  private final Thread thread;

  /** Starts watching. */
  ExitWatch(Runnable shutDown) {
    thread = Threads.daemon("exit-watch", () -> watch(shutDown));
    thread.start();
  }

  /** Returns a name for a new instance, by which its threads are told from the program's. */
  static String newInstanceName() {
    return INSTANCE_NAME + UUID.randomUUID();
  }

  private static void watch(Runnable shutDown) {
    try {
      for (Optional<Thread> alive = anyThreadOfTheProgram();
          alive.isPresent();
          alive = anyThreadOfTheProgram()) {
        alive.get().join();
      }
      shutDown.run();
    } catch (InterruptedException closed) {
      // Whoever closed this shuts the instance down.
    }
  }

  private static Optional<Thread> anyThreadOfTheProgram() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(
            each ->
                !each.isDaemon()
                    && !each.getName().equals(LAST_THREAD)
                    && !each.getName().contains(INSTANCE_NAME))
        .findAny();
  }

  /** Stops watching. */
  void close() {
    if (!thread.equals(Thread.currentThread())) {
      thread.interrupt();
      Threads.join(thread);
    }
  }
}
