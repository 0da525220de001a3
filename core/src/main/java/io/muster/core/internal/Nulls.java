package io.muster.core.internal;

import org.jspecify.annotations.Nullable;

/** Refuses a null argument like any other bad one. */
public final class Nulls {
  private Nulls() {}

  /** Returns the argument, or throws an {@link IllegalArgumentException} that names its role. */
  public static <T> T refuse(String role, @Nullable T argument) {
    if (argument == null) {
      throw new IllegalArgumentException("The " + role + " is null.");
    }
    return argument;
  }
}
