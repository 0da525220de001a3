package io.muster.core.internal;

import java.util.Locale;
import java.util.logging.ConsoleHandler;
import java.util.logging.Handler;
import java.util.logging.LogManager;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;

/**
 * Prints Muster's records on one line, where the JDK's default format takes two. Log collectors
 * take each line for an event. The records of other loggers keep the default format.
 */
final class OneLineFormatter extends SimpleFormatter {
  private static final String FORMAT_PROPERTY = "java.util.logging.SimpleFormatter.format";

  /** Puts one in the place of the console's formatter, unless the program has chosen a format. */
  static void install() {
    if (System.getProperty(FORMAT_PROPERTY, LogManager.getLogManager().getProperty(FORMAT_PROPERTY))
        != null) {
      return;
    }
    for (Handler handler : Logger.getLogger("").getHandlers()) {
      if (handler instanceof ConsoleHandler
          && handler.getFormatter().getClass() == SimpleFormatter.class) {
        handler.setFormatter(new OneLineFormatter());
      }
    }
  }

  @Override
  public String format(LogRecord record) {
    if (!Log.NAME.equals(record.getLoggerName()) || record.getThrown() != null) {
      return super.format(record);
    }
    return String.format(
        Locale.ROOT,
        "%tF %<tT.%<tL %s %s: %s%n",
        record.getMillis(),
        Log.NAME,
        record.getLevel().getName(),
        formatMessage(record));
  }
}
