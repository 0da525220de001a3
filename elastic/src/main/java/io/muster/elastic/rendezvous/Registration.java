package io.muster.elastic.rendezvous;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.List;

/**
 * The one message that a rendezvous client sends: who it is and what it wants. It is sent again
 * whenever that changes.
 *
 * @param serverId the server it is meant for, or {@link RendezvousServer#ANY}
 * @param rank the slot it wants or holds; a joiner may give -1 for any
 * @param size the number of slots it expects; a joiner may give zero
 * @param lost from a member, the slots whose last holders it has lost without their closing the
 *     group
 * @param connection how many connections to a server the process has made before this one
 */
public record Registration(
    long serverId,
    Role role,
    int rank,
    int size,
    PeerAddress address,
    List<Integer> lost,
    long connection) {
  /** What a process wants of the server. */
  public enum Role {
    /** To found a group, or to be a newcomer if one of a smaller size is running. */
    FOUNDER,
    /** To be told the members. They, not the server, decide on its rank. */
    JOINER,
    /** To be listed for joiners, as a member of the running group. */
    MEMBER,
    /** To be a {@link #REPLACEMENT} if a group is running, and else to found one. */
    AUTO,
    /**
     * To be told the members, as a joiner is, and to be refused once it is clear that they have all
     * gone.
     */
    REPLACEMENT,
    /** As {@link #MEMBER}, in a process that has been asked to stop. */
    LEAVING;

    boolean isFounder() {
      return this == FOUNDER || this == AUTO;
    }

    boolean isJoiner() {
      return this == JOINER || this == REPLACEMENT;
    }

    boolean isMember() {
      return this == MEMBER || this == LEAVING;
    }
  }

  /**
   * Returns whether two founders cannot both be right about the size. If one's rank lies beyond the
   * other's size they can, since it may be a newcomer that has come early.
   */
  boolean conflictsWith(Registration other) {
    return size != other.size && Math.max(rank, other.rank) < Math.min(size, other.size);
  }

  Registration as(Role next) {
    return new Registration(serverId, next, rank, size, address, lost, connection);
  }

  Encoder encode() {
    Encoder out = new Encoder().putLong(serverId).putEnum(role).putInt(size).putInt(rank);
    address.encode(out);
    return out.putRanks(lost).putLong(connection);
  }

  static Registration decode(Decoder in) {
    long serverId = in.getLong();
    Role role = in.getEnum(Role.class);
    int size = in.getInt(0, Ranks.MAX_SIZE);
    int rank = role == Role.JOINER ? in.getInt(-1, Ranks.MAX_SIZE - 1) : in.getInt(0, size - 1);
    return new Registration(
        serverId, role, rank, size, PeerAddress.decode(in), in.getRanks(), in.getLong());
  }
}
