package io.muster.core;

/** A member has revoked the group, or one that it is a subgroup of. */
public final class RevokedException extends MusterException {
  /** Creates an exception. */
  public RevokedException(String message) {
    super(message);
  }
}
