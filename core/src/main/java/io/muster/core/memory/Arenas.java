package io.muster.core.memory;

import io.muster.core.internal.Threads;
import java.lang.foreign.Arena;
import java.time.Duration;

/** Closing shared arenas that other threads may be using. */
public final class Arenas {
  private static final int MAX_WAITS = 10_000;

  private Arenas() {}

  /** Closes an arena. One that is in a native call cannot be, so this waits up to 10 s for that. */
  public static void close(Arena arena) {
    for (int waits = 0; arena.scope().isAlive(); waits++) {
      try {
        arena.close();
      } catch (IllegalStateException inUse) {
        if (waits == MAX_WAITS) {
          throw inUse;
        }
        Threads.pause(Duration.ofMillis(1));
      }
    }
  }
}
