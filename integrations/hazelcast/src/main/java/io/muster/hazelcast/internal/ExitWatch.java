package io.muster.hazelcast.internal;

import com.hazelcast.core.HazelcastInstance;
import io.muster.core.internal.Threads;
import java.util.Optional;
import java.util.UUID;

/**
 * Keeps Muster's Hazelcast clients from keeping the JVM alive. Their threads cannot be made
 * daemons, so a client is shut down when the program's last thread has ended.
 */
final class ExitWatch {
  /** The start of the name of every such client, and so of its threads. */
  private static final String CLIENT_NAME = "muster-hazelcast-";

  /** Waits for all the others, once {@code main} has returned. */
  private static final String LAST_THREAD = "DestroyJavaVM";

  private final Thread thread;

  ExitWatch(HazelcastInstance client) {
    thread = Threads.daemon("exit-watch", () -> watch(client));
    thread.start();
  }

  static String newClientName() {
    return CLIENT_NAME + UUID.randomUUID();
  }

  private static void watch(HazelcastInstance client) {
    try {
      for (Optional<Thread> alive = anyThreadOfTheProgram();
          alive.isPresent();
          alive = anyThreadOfTheProgram()) {
        alive.get().join();
      }
      client.shutdown();
    } catch (InterruptedException closed) {
      // Whoever closed this shuts the client down.
    }
  }

  private static Optional<Thread> anyThreadOfTheProgram() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(
            each ->
                !each.isDaemon()
                    && !each.getName().equals(LAST_THREAD)
                    && !each.getName().startsWith(CLIENT_NAME))
        .findAny();
  }

  /** Stops watching. */
  void close() {
    thread.interrupt();
    Threads.join(thread);
  }
}
