package io.muster.store;

import io.muster.core.MusterException;

/** The store has no room for a value, or too few nodes for its copies. The key is as it was. */
public final class StoreFullException extends MusterException {
  /** Creates an exception. */
  public StoreFullException(String message) {
    super(message);
  }
}
