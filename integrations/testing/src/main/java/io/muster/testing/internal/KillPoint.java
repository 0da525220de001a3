package io.muster.testing.internal;

import java.util.concurrent.atomic.AtomicLong;

/**
 * Counts a rank's operations, and ends its process at the chosen one as a crash would. Replacements
 * are left alone.
 */
public final class KillPoint implements Runnable {
  /**
   * Has the number of the operation at which to die for each rank, separated by commas. Zero means
   * never.
   */
  public static final String VARIABLE = "MUSTER_INTERNAL_KILL_POINTS";

  /** Starts the line in which a process that lives to its end gives its number of operations. */
  public static final String COUNT_LINE = "muster-testing: operations: ";

  private static final AtomicLong OPERATIONS = new AtomicLong();
  private static final long FATAL =
      System.getenv("MUSTER_JOINING") != null
          ? 0
          : Long.parseLong(
              System.getenv(VARIABLE).split(",", -1)[Integer.parseInt(System.getenv("RANK"))]);

  static {
    Runtime.getRuntime()
        .addShutdownHook(new Thread(() -> System.out.println(COUNT_LINE + OPERATIONS.get())));
  }

  public KillPoint() {}

  @Override
  public void run() {
    if (OPERATIONS.incrementAndGet() == FATAL) {
      Runtime.getRuntime().halt(137);
    }
  }
}
