package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * Where one copy of a value lies.
 *
 * @param stamp a random number, never zero, that the block begins with for as long as it is this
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
