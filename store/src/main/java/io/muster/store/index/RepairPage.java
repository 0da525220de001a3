package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * Some of the values that have too few copies.
 *
 * @param entries none once the listing has ended
 * @param cursor what to ask for the next page with
 */
public record RepairPage(List<Entry> entries, long cursor) {
  Encoder encode() {
    return new Encoder().putList(entries, Entry::encode).putLong(cursor);
  }

  static RepairPage decode(Decoder in) {
    return new RepairPage(Entry.decodeAll(in), in.getLong());
  }
}
