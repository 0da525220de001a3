package io.muster.core.internal;

import java.lang.System.Logger.Level;
import org.jspecify.annotations.Nullable;

/** Muster's messages to the {@link System.Logger} named {@code io.muster}. Each is one line. */
public final class Log {
  static final String NAME = "io.muster";

  private static final System.Logger LOGGER = System.getLogger(NAME);

  static {
    if (ModuleLayer.boot().findModule("java.logging").isPresent()) {
      OneLineFormatter.install();
    }
  }

  private Log() {}

  public static boolean isDebugEnabled() {
    return LOGGER.isLoggable(Level.DEBUG);
  }

  public static void debug(String message) {
    log(Level.DEBUG, message, null);
  }

  public static void debug(String message, Throwable cause) {
    log(Level.DEBUG, message, cause);
  }

  public static void warn(String message) {
    log(Level.WARNING, message, null);
  }

  /**
   * Logs a message. Any text of the user's in it, such as a reason, cannot start a line of its own.
   */
  public static void log(Level level, String message, @Nullable Throwable cause) {
    if (LOGGER.isLoggable(level)) {
      LOGGER.log(level, message.replaceAll("\\R|\\p{Cc}", " "), cause);
    }
  }
}
