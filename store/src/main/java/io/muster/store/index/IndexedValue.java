package io.muster.store.index;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/** One value in the index: its entry, and what only the index needs to know of it. */
final class IndexedValue {
  /** Higher for a value that was put later. */
  final long id;

  Entry entry;

  /** Higher for a value that was used later. No two values have the same. */
  long lastUse;

  /** Until when reads protect it from removal and eviction, by the index's clock. */
  long leaseEndUs;

  /** The published version that it belongs to, or null if it is the value of a key. */
  VersionTable.@Nullable Version version;

  IndexedValue(long id, Entry entry) {
    this.id = id;
    this.entry = entry;
    lastUse = id;
  }

  void encode(Encoder out) {
    entry.encode(out.putLong(id));
    out.putLong(lastUse).putLong(leaseEndUs);
  }

  static IndexedValue decode(Decoder in) {
    IndexedValue value = new IndexedValue(in.getLong(), Entry.decode(in));
    value.lastUse = in.getLong();
    value.leaseEndUs = in.getLong();
    return value;
  }
}
