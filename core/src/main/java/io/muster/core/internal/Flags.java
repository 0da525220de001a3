package io.muster.core.internal;

import java.util.Locale;
import java.util.Set;

/** Settings that are on or off, as users type them. */
public final class Flags {
  private static final Set<String> ON = Set.of("1", "true", "yes");
  private static final Set<String> OFF = Set.of("", "0", "false", "no");

  private Flags() {}

  /** Returns whether the text says "on". Anything else counts as off. */
  public static boolean isOn(String text) {
    return ON.contains(text.strip().toLowerCase(Locale.ROOT));
  }

  /** Returns what the text says, or throws {@link IllegalArgumentException} with the message. */
  public static boolean parse(String text, String message) {
    if (!isOn(text) && !OFF.contains(text.strip().toLowerCase(Locale.ROOT))) {
      throw new IllegalArgumentException(message);
    }
    return isOn(text);
  }
}
