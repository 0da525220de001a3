package io.muster.store.client;

/**
 * Thrown when the copies of a value cannot be placed. The public API reports it as a {@code
 * StoreFullException}, which this package does not know.
 */
public final class NoRoomException extends RuntimeException {
  /** Whether waiting may help. */
  final boolean isPassing;

  NoRoomException(String message, boolean isPassing) {
    super(message);
    this.isPassing = isPassing;
  }
}
