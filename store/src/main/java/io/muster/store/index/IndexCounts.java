package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * The index's totals.
 *
 * @param store the id of the store, with which the counts began
 * @param evicted the values that have been evicted
 * @param lost the values whose last copy has been lost
 */
public record IndexCounts(long store, long keys, long evicted, long lost) {
  Encoder encode() {
    return new Encoder().putLong(store).putLong(keys).putLong(evicted).putLong(lost);
  }

  static IndexCounts decode(Decoder in) {
    return new IndexCounts(in.getLong(), in.getLong(), in.getLong(), in.getLong());
  }
}
