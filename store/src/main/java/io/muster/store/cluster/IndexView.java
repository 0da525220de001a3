package io.muster.store.cluster;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.net.InetSocketAddress;
import java.util.List;

/**
 * The members that keep a store's index.
 *
 * @param store a random id that the store's founder draws
 * @param number higher than that of every earlier view of the store
 * @param members the oldest first. That one is the leader
 */
record IndexView(long store, long number, List<IndexMember> members) {
  /** The view of a node that is not a member. */
  static final IndexView NONE = new IndexView(0, 0, List.of());

  /** Every write waits for every member, so further nodes only contribute memory. */
  private static final int ENOUGH_MEMBERS = 5;

  /** The limit for nodes whose hosts have no member yet. */
  private static final int MAX_MEMBERS = 7;

  boolean isNone() {
    return members.isEmpty();
  }

  boolean contains(long id) {
    for (IndexMember member : members) {
      if (member.id() == id) {
        return true;
      }
    }
    return false;
  }

  boolean isLedBy(IndexMember member) {
    return !isNone() && members.getFirst().id() == member.id();
  }

  boolean hasRoomFor(IndexMember joiner) {
    return members.size() < ENOUGH_MEMBERS
        || (members.size() < MAX_MEMBERS
            && members.stream().noneMatch(member -> member.host() == joiner.host()));
  }

  List<InetSocketAddress> addresses() {
    return members.stream().map(IndexMember::address).toList();
  }

  void encode(Encoder out) {
    out.putLong(store).putLong(number).putList(members, IndexMember::encode);
  }

  static IndexView decode(Decoder in) {
    return new IndexView(in.getLong(), in.getLong(), in.getList(IndexMember::decode));
  }
}
