package io.muster.store.data;

/**
 * What a node is asked. The ordinal is its code on the wire. A connection has one reservation at a
 * time.
 */
public enum RequestType {
  /** Gives the node's id and the bytes that it has in use. */
  HELLO,
  /**
   * Takes a key, a size, a time of use and whether to evict. Gives whether there is room, then the
   * copy.
   */
  RESERVE,
  /** Is followed by the reservation's bytes. Gives nothing. */
  FILL,
  /**
   * Takes whether the index names the reservation, and ends it. Gives whether the node keeps the
   * copy.
   */
  RELEASE,
  /**
   * Takes a stamp, an offset and a length. Gives whether it is there; if so, the bytes, and whether
   * it still is.
   */
  READ,
  /**
   * Takes the stamp of a copy that the index no longer names, and what is left of its lease. Gives
   * nothing.
   */
  DROP;

  /** The longest key, in UTF-8. */
  public static final int MAX_KEY_BYTES = 1024;
}
