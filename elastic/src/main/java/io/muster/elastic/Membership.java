package io.muster.elastic;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;

/**
 * The members of one round.
 *
 * @param round the number of decisions so far. Frames carry it.
 * @param epoch the number of decisions that changed the members or the size
 * @param generation the round that began with the last revocation, or zero
 * @param size the number of slots, filled or not
 * @param members the address of the process in each filled slot
 */
public record Membership(
    int round, long epoch, int generation, int size, SortedMap<Integer, PeerAddress> members) {
  /** Returns the first membership of a root group, from its founders in rank order. */
  public static Membership founding(List<PeerAddress> founders) {
    SortedMap<Integer, PeerAddress> members = new TreeMap<>();
    founders.forEach(address -> members.put(members.size(), address));
    return initial(0, founders.size(), members);
  }

  /** Returns the first membership of any group. A subgroup may start with empty slots. */
  public static Membership initial(long epoch, int size, SortedMap<Integer, PeerAddress> members) {
    return new Membership(/* round= */ 0, epoch, /* generation= */ 0, size, members);
  }

  /** Returns the membership of the next round. */
  Membership next(int nextSize, SortedMap<Integer, PeerAddress> nextMembers, boolean revoked) {
    long nextEpoch = nextSize == size && nextMembers.equals(members) ? epoch : epoch + 1;
    int nextGeneration = revoked ? round + 1 : generation;
    return new Membership(round + 1, nextEpoch, nextGeneration, nextSize, nextMembers);
  }

  /** Returns the filled slots, in ascending order. */
  public List<Integer> ranks() {
    return List.copyOf(members.keySet());
  }

  /** Returns the members' hosts, in rank order. */
  public List<Long> hosts() {
    return members.values().stream().map(PeerAddress::host).toList();
  }

  /**
   * Returns how often a message that every member sends to every other is repeated. The interval
   * grows with the group, because at a fixed one a large group that is slow would be made slower.
   */
  long intervalToAllNs(long smallGroupNs) {
    return smallGroupNs * Math.ceilDiv(members.size(), 8);
  }

  public PeerAddress address(int rank) {
    return requireNonNull(members.get(rank));
  }

  /** Returns the rank of an incarnation, or -1 if it is no member. */
  public int rankOf(long incarnation) {
    for (Map.Entry<Integer, PeerAddress> member : members.entrySet()) {
      if (member.getValue().incarnation() == incarnation) {
        return member.getKey();
      }
    }
    return -1;
  }

  /** Writes the membership. */
  public Encoder encode(Encoder out) {
    return out.putInt(round)
        .putLong(epoch)
        .putInt(generation)
        .putInt(size)
        .putRanks(members.keySet())
        .putList(members.values(), PeerAddress::encode);
  }

  /** Reads a membership. */
  public static Membership decode(Decoder in) {
    int round = in.getInt(0, Integer.MAX_VALUE);
    long epoch = in.getLong();
    int generation = in.getInt(0, round);
    int size = in.getInt(1, Ranks.MAX_SIZE);
    List<Integer> ranks = in.getRanks();
    List<PeerAddress> addresses = in.getList(PeerAddress::decode);
    SortedMap<Integer, PeerAddress> members = new TreeMap<>();
    for (int i = 0; i < Math.min(ranks.size(), addresses.size()); i++) {
      members.put(ranks.get(i), addresses.get(i));
    }
    if (members.isEmpty() || members.size() != addresses.size() || members.lastKey() >= size) {
      throw new WireException("a membership whose ranks and addresses do not match");
    }
    return new Membership(round, epoch, generation, size, members);
  }
}
