package io.muster.group.collective;

/**
 * The state of the collective that a group is running. An undisturbed one goes from {@link
 * #WAITING_TO_START} through {@link #RUNNING} to {@link #DONE}. A decision undoes a collective in
 * any state, and then either runs it again or ends it.
 */
public enum CollectiveState {
  /** Its input is as the caller gave it, and no frame of the current round has been sent. */
  WAITING_TO_START,
  /** Its algorithm is exchanging frames. */
  RUNNING,
  /** It holds its result, but this rank lacks a lease, and so may have been dropped. */
  AWAITING_LEASE,
  /** It holds its result, which shows that only a decision can end it. */
  AWAITING_DECISION,
  /** This rank cannot take part. It tells the others so, and a decision ends the call on all. */
  FAULTED,
  /** It has ended, or none has been called yet. */
  DONE;

  /** Returns whether a collective may move from this state to another. */
  boolean leadsTo(CollectiveState next) {
    return switch (next) {
      case WAITING_TO_START -> this != WAITING_TO_START && this != FAULTED;
      case RUNNING -> this == WAITING_TO_START;
      case AWAITING_LEASE -> this == RUNNING;
      case AWAITING_DECISION -> this == RUNNING || this == AWAITING_LEASE;
      case FAULTED, DONE -> this != DONE;
    };
  }
}
