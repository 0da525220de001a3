package io.muster.elastic;

/** The first byte of a control message between nodes. */
public enum MessageType {
  /** For the {@link Agreement}. */
  AGREEMENT,
  /** A {@link Decision}, for whoever lacks it. For a joiner it is the welcome. */
  DECISION,
  /** For {@link MismatchDetector}. */
  NOTICE,
  /** A {@link JoinClient} asks at a {@link JoinRequests}. */
  KNOCK,
  /** The slot that an applicant wants is filled. */
  REFUSAL,
  /** "I am leaving; tell me when you are past this collective." */
  LEAVING,
  /** The answer to that. */
  PASSED,
  /** "I will never act again." As good as a crash. */
  GONE,
  /** A subgroup's key, and then a message of that subgroup. */
  SUBGROUP,
  /** "I have this subgroup, and you are in it." */
  CHARTER,
  /** The answer to that. */
  CHARTERED,
  /** "I have waited long for you. What are you doing?" */
  QUESTION,
  ANSWER,
  /** From {@code muster status}. */
  INQUIRY,
  STATUS
}
