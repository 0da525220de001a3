package io.muster.core.internal;

import java.time.Duration;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Durations as users write them: {@code 500ms}, {@code 10s}, {@code 5m}, {@code 2h}. */
public final class Durations {
  /** Long enough to mean never, and short enough that adding it to a clock cannot overflow. */
  public static final long FOREVER_NS = Long.MAX_VALUE / 4;

  private static final Pattern SYNTAX =
      Pattern.compile("(\\d{1,9}(?:\\.\\d{1,9})?) *(ms|s|m|min|h)");

  private Durations() {}

  /** Parses a number and a unit. Zero needs no unit. */
  public static Duration parse(String text) {
    if (text.strip().equals("0")) {
      return Duration.ZERO;
    }
    Matcher parts = SYNTAX.matcher(text.strip().toLowerCase(Locale.ROOT));
    if (!parts.matches()) {
      throw new IllegalArgumentException(
          "Give a number and a unit, such as 500ms, 30s, 10m or 2h.");
    }
    long unitMs =
        switch (parts.group(2)) {
          case "ms" -> 1;
          case "s" -> 1000;
          case "h" -> 3_600_000;
          default -> 60_000;
        };
    return Duration.ofMillis(Math.round(Double.parseDouble(parts.group(1)) * unitMs));
  }

  /** Returns the duration in the largest unit that divides it, to the millisecond. */
  public static String format(long durationNs) {
    long ms = durationNs / 1_000_000;
    if (ms == 0 || ms % 1000 != 0) {
      return ms + "ms";
    }
    return ms % 60_000 == 0 ? ms / 60_000 + "m" : ms / 1000 + "s";
  }

  /** Returns a measured duration, with the digits that a reader cares about. */
  public static String approximate(long durationNs) {
    long seconds = TimeUnit.NANOSECONDS.toSeconds(durationNs);
    return seconds < 10
        ? durationNs / 1_000_000 + "ms"
        : seconds < 600 ? seconds + "s" : seconds / 60 + "m";
  }

  /** Returns nanoseconds, between zero and {@link #FOREVER_NS}. */
  public static long toNanos(Duration duration) {
    return Math.clamp(TimeUnit.NANOSECONDS.convert(duration), 0, FOREVER_NS);
  }
}
