package io.muster.core;

import org.jspecify.annotations.Nullable;

/** The ranks could not find each other, or could not form a group. */
public final class RendezvousException extends MusterException {
  /** Creates an exception without a cause. */
  public RendezvousException(String message) {
    super(message);
  }

  /** Creates an exception with a cause. */
  public RendezvousException(String message, @Nullable Throwable cause) {
    super(message, cause);
  }
}
