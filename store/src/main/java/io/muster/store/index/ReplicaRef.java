package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * The location of one copy, or replica, of a value.
 *
 * @param node the id of the node that holds it
 * @param offset where its block starts in that node's pool
 * @param stamp a random number, never zero, that the block begins with for as long as it holds this
 *     copy
 */
public record ReplicaRef(long node, long offset, long stamp) {
  /** The bytes of a block before its value. */
  public static final int HEADER_BYTES = 64;

  public void encode(Encoder out) {
    out.putLong(node).putLong(offset).putLong(stamp);
  }

  public static ReplicaRef decode(Decoder in) {
    return new ReplicaRef(in.getLong(), in.getLong(), in.getLong());
  }
}
