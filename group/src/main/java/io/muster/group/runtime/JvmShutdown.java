package io.muster.group.runtime;

import io.muster.core.internal.Threads;
import java.util.List;
import java.util.Map;

/**
 * What a shutdown hook can learn of why the JVM is ending. The JDK does not say, and taking over
 * its signal handlers would keep the program's own hooks from running, so this looks at the
 * threads.
 */
public final class JvmShutdown {
  /** The JDK's class that starts a shutdown on SIGTERM, SIGINT and SIGHUP. */
  private static final String SIGNAL_HANDLER = "java.lang.Terminator";

  /** The JVM's own thread that waits for all non-daemon threads once {@code main} has returned. */
  private static final String LAST_THREAD = "DestroyJavaVM";

  private static final Thread NO_HOOK = Threads.daemon("probe", () -> {});

  private JvmShutdown() {}

  public static boolean hasBegun() {
    try {
      Runtime.getRuntime().removeShutdownHook(NO_HOOK);
      return false;
    } catch (IllegalStateException begun) {
      return true;
    }
  }

  /**
   * Returns whether a signal has begun the shutdown, and the program is still at work: it has
   * neither called {@code System.exit} nor run out of threads.
   */
  static boolean interruptsProgram() {
    boolean signalled = false;
    boolean running = false;
    for (Map.Entry<Thread, StackTraceElement[]> each : Thread.getAllStackTraces().entrySet()) {
      List<StackTraceElement> stack = List.of(each.getValue());
      if (stack.stream().anyMatch(frame -> frame.getClassName().startsWith(SIGNAL_HANDLER))) {
        signalled = true;
      } else if (stack.stream().anyMatch(JvmShutdown::isExit)) {
        return false;
      } else {
        running |= !each.getKey().isDaemon() && !each.getKey().getName().equals(LAST_THREAD);
      }
    }
    return signalled && running;
  }

  private static boolean isExit(StackTraceElement frame) {
    return frame.getClassName().equals(Runtime.class.getName())
        && frame.getMethodName().equals("exit");
  }
}
