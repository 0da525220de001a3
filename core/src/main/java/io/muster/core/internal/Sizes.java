package io.muster.core.internal;

import java.math.BigDecimal;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Sizes as users write them: {@code 4096}, {@code 64k}, {@code 16gb}, {@code 1.5 GiB}. All are
 * binary.
 */
public final class Sizes {
  /** The longest array that every JVM can make. */
  public static final int MAX_ARRAY_BYTES = Integer.MAX_VALUE - 8;

  private static final Pattern SYNTAX =
      Pattern.compile("(\\d{1,15}(?:\\.\\d{1,15})?(?:e\\+?\\d{1,2})?)\\h*(?:([kmgt])i?)?b?");
  private static final BigDecimal LIMIT = BigDecimal.valueOf(1L << 48);

  private Sizes() {}

  /** Parses a number and a unit, and rounds down to bytes. */
  public static long parse(String text) {
    Matcher parts = SYNTAX.matcher(text.strip().toLowerCase(Locale.ROOT));
    if (!parts.matches()) {
      throw new IllegalArgumentException("Write sizes like 8, 64k, 16gb or 1.5 GB.");
    }
    int shift = parts.group(2) == null ? 0 : 10 * (1 + "kmgt".indexOf(parts.group(2)));
    BigDecimal bytes = new BigDecimal(parts.group(1)).multiply(BigDecimal.valueOf(1L << shift));
    if (shift == 0 && bytes.stripTrailingZeros().scale() > 0) {
      throw new IllegalArgumentException(
          "That is no whole number of bytes. Add a unit, as in 1.5 GB.");
    }
    if (bytes.compareTo(LIMIT) > 0) {
      throw new IllegalArgumentException("That is too large. The limit is 256 TiB.");
    }
    return bytes.longValue();
  }

  /** Returns a size with the digits that a reader cares about. */
  public static String format(long bytes) {
    int unit = Math.min(4, (63 - Long.numberOfLeadingZeros(Math.max(1, bytes))) / 10);
    return unit == 0
        ? bytes + " B"
        : String.format(
                Locale.ROOT,
                "%.1f %ciB",
                (double) bytes / (1L << (10 * unit)),
                "KMGT".charAt(unit - 1))
            .replace(".0", "");
  }
}
