package io.muster.store.data;

/**
 * The requests that a client sends to a node's data port. The ordinal is the code on the wire. A
 * connection has at most one reservation at a time.
 */
public enum RequestType {
  /** Has no arguments. The answer is the node's id and the bytes that it has in use. */
  HELLO,
  /**
   * Reserves a block, given a key, a size, a time of last use and whether to evict. The answer is
   * whether there was room, and if so where the copy is.
   */
  RESERVE,
  /** Is followed by the bytes of the reserved copy. The answer is empty. */
  FILL,
  /**
   * Ends the reservation, given whether the index refers to the copy. The answer is whether the
   * node keeps the copy.
   */
  RELEASE,
  /**
   * Reads from a copy, given its stamp, an offset and a length. The answer is whether the copy
   * exists. If it does, the bytes follow, and then whether it still exists.
   */
  READ,
  /**
   * Frees a copy that has left the index, given its stamp and the rest of its lease in
   * microseconds. The answer is empty.
   */
  DROP;

  /** The longest key, in UTF-8. */
  public static final int MAX_KEY_BYTES = 1024;
}
