package io.muster.store.cluster;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.Comparator;

/**
 * What a node tells any other that it meets.
 *
 * @param view its view if it is a member, and otherwise that of the store which it last heard of
 * @param current whether it is a member that knows its view to be the latest
 * @param written whether its store has ever had a value
 * @param lost the values that were lost with the index which it has discarded
 * @param founderRank a random number for the life of its process
 */
record Announcement(
    IndexMember self,
    IndexView view,
    boolean current,
    boolean written,
    long lost,
    long founderRank) {
  /**
   * Of nodes that find no store, the first in this order founds one. It carries on the count of
   * losses.
   */
  static final Comparator<Announcement> FOUNDERS =
      Comparator.comparingLong(Announcement::lost)
          .reversed()
          .thenComparingLong(Announcement::founderRank);

  boolean isMember() {
    return view.contains(self.id());
  }

  Encoder encode() {
    Encoder out = new Encoder();
    self.encode(out);
    view.encode(out);
    return out.putBoolean(current).putBoolean(written).putLong(lost).putLong(founderRank);
  }

  static Announcement decode(Decoder in) {
    return new Announcement(
        IndexMember.decode(in),
        IndexView.decode(in),
        in.getBoolean(),
        in.getBoolean(),
        in.getLong(),
        in.getLong());
  }
}
