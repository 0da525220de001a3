package io.muster.store.index;

/**
 * The requests that a node takes on its index port. The ordinal is the code on the wire. Those of
 * clients go on with the id of the store that they expect, their own id and their session's, and
 * get an {@link IndexReply}.
 */
public enum IndexRequest {
  /** From a client: an {@link IndexCommand}. */
  COMMAND,
  /** From a client: a {@link Topic} that it waits for. */
  WATCH,
  /**
   * From a client: asks which of its topics have happened, and waits a moment for one. The answer
   * is a {@link Notices}.
   */
  POLL,
  /** Between any two nodes: exchanges the stores that they belong to. */
  ANNOUNCE,
  /** Between members: exchanges their status, and renews the sender's membership lease. */
  HEARTBEAT,
  /** From the proposer of a view: asks a member to accept it. */
  ACCEPT,
  /** From the leader: commands to apply. */
  APPEND,
  /** From the leader: the whole index, in the messages that follow. */
  SNAPSHOT
}
