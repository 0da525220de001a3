package io.muster.core;

/** The ranks did not all make the same call. The message says who called what. */
public final class CollectiveMismatchException extends MusterException {
  /** Creates an exception. */
  public CollectiveMismatchException(String message) {
    super(message);
  }
}
