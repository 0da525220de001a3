package io.muster.core;

import org.jspecify.annotations.Nullable;

/** An operation failed for a reason other than a bad argument. */
public class MusterException extends RuntimeException {
  /** Creates an exception without a cause. */
  public MusterException(String message) {
    super(message);
  }

  /** Creates an exception with a cause. */
  public MusterException(String message, @Nullable Throwable cause) {
    super(message, cause);
  }
}
