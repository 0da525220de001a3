package io.muster.core.internal;

import java.util.Optional;
import java.util.UUID;

/**
 * Keeps Muster's Hazelcast instances from keeping the JVM alive. Their threads cannot be made
 * daemons, so an instance is shut down when the program's last thread has ended.
 */
public final class ExitWatch {
  /** The start of the name of every such instance, which its threads bear too. */
  private static final String INSTANCE_NAME = "muster-hazelcast-";

  /** Waits for all the others, once {@code main} has returned. */
  private static final String LAST_THREAD = "DestroyJavaVM";

  private final Thread thread;

  /** Starts watching. */
  public ExitWatch(Runnable shutDown) {
    thread = Threads.daemon("exit-watch", () -> watch(shutDown));
    thread.start();
  }

  /** Returns the name that an instance must have. */
  public static String newInstanceName() {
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
  public void close() {
    if (!thread.equals(Thread.currentThread())) {
      thread.interrupt();
      Threads.join(thread);
    }
  }
}
