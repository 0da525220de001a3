package io.muster.store.cluster;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * What a member says of itself in a heartbeat.
 *
 * @param revision changes with its view, its pending proposals and {@code stalled}
 * @param pending the proposals that it has accepted, and that may have been formed
 * @param stalled whether it has been stopped, or unable to answer, for so long that others may have
 *     gone on without it
 * @param coordinator the id of the oldest member that it is in contact with, perhaps itself
 * @param dead the ids of the members whose ports it has found closed
 * @param excused the ids of the members that it has seen crash or stop before they could have
 *     accepted a view without it
 */
record MemberStatus(
    IndexMember self,
    IndexView view,
    long revision,
    List<ViewProposal> pending,
    boolean stalled,
    long coordinator,
    List<Long> dead,
    List<Long> excused) {

  /** Returns the highest number of a view that it has accepted. */
  long promised() {
    return pending.isEmpty() ? view.number() : pending.getLast().view().number();
  }

  /** Returns whether it takes a new view for this member to be back to normal. */
  boolean needsNewView() {
    return stalled || !pending.isEmpty() || !excused.isEmpty();
  }

  Encoder encode() {
    Encoder out = new Encoder();
    self.encode(out);
    view.encode(out);
    return out.putLong(revision)
        .putList(pending, ViewProposal::encode)
        .putBoolean(stalled)
        .putLong(coordinator)
        .putLongs(dead)
        .putLongs(excused);
  }

  static MemberStatus decode(Decoder in) {
    return new MemberStatus(
        IndexMember.decode(in),
        IndexView.decode(in),
        in.getLong(),
        in.getList(ViewProposal::decode),
        in.getBoolean(),
        in.getLong(),
        in.getLongs(),
        in.getLongs());
  }
}
