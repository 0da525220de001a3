package io.muster.launcher.doctor;

import java.util.Locale;

/**
 * The result of one check.
 *
 * @param fact what was found
 * @param fix what the user should do about it, or empty
 */
public record Finding(Severity severity, String subject, String fact, String fix) {
  /** How much it matters. */
  public enum Severity {
    OK,
    /** Jobs run, but slower or less simply than they could. */
    WARN,
    /** Jobs would not start. */
    FAIL
  }

  static Finding ok(String subject, String fact) {
    return new Finding(Severity.OK, subject, fact, "");
  }

  static Finding warn(String subject, String fact, String fix) {
    return new Finding(Severity.WARN, subject, fact, fix);
  }

  static Finding fail(String subject, String fact, String fix) {
    return new Finding(Severity.FAIL, subject, fact, fix);
  }

  public boolean isFailure() {
    return severity == Severity.FAIL;
  }

  @Override
  public String toString() {
    String line =
        "%-4s  %-13s  %s".formatted(severity.name().toLowerCase(Locale.ROOT), subject, fact);
    return fix.isEmpty() ? line : line + "\n" + " ".repeat(21) + "fix: " + fix;
  }
}
