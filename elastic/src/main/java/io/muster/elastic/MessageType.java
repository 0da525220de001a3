package io.muster.elastic;

/** The first byte of a control message between nodes. */
public enum MessageType {
  /** A Paxos message, for the {@link Agreement}. */
  AGREEMENT,
  /** A {@link Decision}, for a member that lacks it. */
  DECISION,
  /** The collective that the sender is waiting in, for the {@link MismatchDetector}. */
  CURRENT_CALL,
  /** From a {@link JoinClient} to each member's {@link JoinRequests}: a {@link Candidate}. */
  JOIN_REQUEST,
  /** To a candidate: the slot that it wants is filled. */
  JOIN_REFUSED,
  /** The sender is leaving, and asks to be told when the receiver is past a given collective. */
  LEAVE,
  /** The answer to LEAVE. */
  LEAVE_ACK,
  /** The sender will never act again, and may be counted as crashed. */
  LEFT,
  /** A subgroup's key, and then a message of that subgroup. */
  SUBGROUP,
  /** The sender has made a subgroup that includes the receiver. It may describe that subgroup. */
  SUBGROUP_OPEN,
  /** The answer to SUBGROUP_OPEN. */
  SUBGROUP_OPEN_ACK,
  /** The sender has waited long for the receiver, and asks what it is doing. */
  ACTIVITY_REQUEST,
  /** The answer to ACTIVITY_REQUEST. */
  ACTIVITY_REPLY,
  /** From {@code muster status}, which asks for the receiver's state. */
  STATUS_REQUEST,
  /** The answer to STATUS_REQUEST. */
  STATUS_REPLY,
  /** A {@link Decision} with all addresses, for a candidate that it admits. */
  WELCOME
}
