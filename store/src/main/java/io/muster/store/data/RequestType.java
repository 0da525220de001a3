package io.muster.store.data;

/** The requests that a client sends to a node's data port. The ordinal is the code on the wire. */
public enum RequestType {
  /** Has no arguments. The answer is the node's id. */
  HELLO,
  /**
   * Has no arguments. The node frees what it can, and answers with the bytes that it has in use.
   */
  USAGE,
  /**
   * Reserves blocks, given a ticket, their sizes and whether to evict. The answer is a {@link
   * Grant}.
   */
  RESERVE,
  /**
   * Is given the stamps of reserved blocks, and is followed by their bytes. The answer is empty.
   */
  FILL,
  /**
   * Reads parts of copies, given a stamp, an offset and a length for each. The answer is whether
   * all the copies exist. If they do, the bytes follow, and then whether all still exist.
   */
  READ
}
