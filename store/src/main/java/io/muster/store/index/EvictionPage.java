package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * Some of the copies on one node that may be evicted, the least recently used first.
 *
 * @param stamps those of the copies; none once the listing has ended
 * @param cursor what to ask for the next page with
 * @param hasOldVersions whether readers hold versions that will go when they have finished
 */
public record EvictionPage(List<Long> stamps, long cursor, boolean hasOldVersions) {
  Encoder encode() {
    return new Encoder().putLongs(stamps).putLong(cursor).putBoolean(hasOldVersions);
  }

  static EvictionPage decode(Decoder in) {
    return new EvictionPage(BlockReport.numbers(in), in.getLong(), in.getBoolean());
  }
}
