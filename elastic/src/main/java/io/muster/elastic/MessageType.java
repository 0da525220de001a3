package io.muster.elastic;

/** The first byte of a control message between nodes. */
public enum MessageType {
  /** For the {@link Agreement}. */
  AGREEMENT,
  /** A {@link Decision}, for whoever lacks it. For a joiner it is the welcome. */
  DECISION,
  /** For {@link MismatchDetector}. */
  CURRENT_CALL,
  /** A {@link JoinClient} asks at a {@link JoinRequests}. */
  JOIN_REQUEST,
  /** The slot that an applicant wants is filled. */
  JOIN_REFUSED,
  /** "I am leaving; tell me when you are past this collective." */
  LEAVE,
  /** The answer to that. */
  LEAVE_ACK,
  /** "I will never act again." As good as a crash. */
  LEFT,
  /** A subgroup's key, and then a message of that subgroup. */
  SUBGROUP,
  /** "I have this subgroup, and you are in it." */
  SUBGROUP_OPEN,
  /** The answer to that. */
  SUBGROUP_OPEN_ACK,
  /** "I have waited long for you. What are you doing?" */
  ACTIVITY_REQUEST,
  ACTIVITY_REPLY,
  /** From {@code muster status}. */
  STATUS_REQUEST,
  STATUS_REPLY
}
