package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * A copy that has left the index, and that its node is to free.
 *
 * @param leaseLeftUs the rest of its lease, for which a node that has room leaves it to its readers
 */
public record Garbage(long stamp, long leaseLeftUs) {
  void encode(Encoder out) {
    out.putLong(stamp).putLong(leaseLeftUs);
  }

  static Garbage decode(Decoder in) {
    return new Garbage(in.getLong(), in.getLong());
  }
}
