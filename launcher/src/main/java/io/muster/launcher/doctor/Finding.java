package io.muster.launcher.doctor;

import java.util.Locale;

/** The result of one check. */
public record Finding(Grade grade, String subject, String fact, String mend) {
  /** How much it matters. */
  public enum Grade {
    OK,
    /** Jobs run, but slower or less simply than they could. */
    WARN,
    /** Jobs would not start. */
    FAIL
  }

  static Finding ok(String subject, String fact) {
    return new Finding(Grade.OK, subject, fact, "");
  }

  static Finding warn(String subject, String fact, String mend) {
    return new Finding(Grade.WARN, subject, fact, mend);
  }

  static Finding fail(String subject, String fact, String mend) {
    return new Finding(Grade.FAIL, subject, fact, mend);
  }

  public boolean isFault() {
    return grade == Grade.FAIL;
  }

  @Override
  public String toString() {
    String line = "%-4s  %-13s  %s".formatted(grade.name().toLowerCase(Locale.ROOT), subject, fact);
    return mend.isEmpty() ? line : line + "\n" + " ".repeat(21) + "mend: " + mend;
  }
}
