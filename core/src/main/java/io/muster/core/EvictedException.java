package io.muster.core;

/**
 * This rank is alive, but no longer a member: the others dropped it, or it could not reach most of
 * them by its deadline. Every operation throws this until the rank has rejoined.
 */
public final class EvictedException extends MusterException {
  /** Creates an exception. */
  public EvictedException(String message) {
    super(message);
  }
}
