package io.muster.elastic;

import static java.util.Objects.requireNonNull;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.BitSet;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.function.IntFunction;
import org.jspecify.annotations.Nullable;

/**
 * The members of one round.
 *
 * @param round the number of decisions so far. Frames carry it.
 * @param epoch the number of decisions that changed the members or the size
 * @param generation the round that began with the last revocation, or zero
 * @param size the number of slots, filled or not
 * @param members the address of the process in each filled slot
 * @param ranksByIncarnation the inverse of {@code members}
 */
public record Membership(
    int round,
    long epoch,
    int generation,
    int size,
    SortedMap<Integer, PeerAddress> members,
    Map<Long, Integer> ranksByIncarnation) {
  private static final int NEIGHBOUR_RADIX = 8;

  public Membership(
      int round, long epoch, int generation, int size, SortedMap<Integer, PeerAddress> members) {
    this(round, epoch, generation, size, members, new HashMap<>());
    members.forEach((rank, address) -> ranksByIncarnation.putIfAbsent(address.incarnation(), rank));
  }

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

  public PeerAddress address(int rank) {
    return requireNonNull(members.get(rank));
  }

  @Nullable PeerAddress addressOrNull(int rank) {
    return members.get(rank);
  }

  /** Returns the rank of an incarnation, or -1 if it is no member. */
  public int rankOf(long incarnation) {
    return ranksByIncarnation.getOrDefault(incarnation, -1);
  }

  /**
   * Returns a member's <em>neighbours</em>: the members {@code d * 8^j} places before or after it,
   * for the digits {@code d}. News that each member passes on to those reaches all in {@link
   * #neighbourSteps} steps.
   */
  public BitSet neighboursOf(int rank) {
    List<Integer> ranks = ranks();
    int own = ranks.indexOf(rank);
    BitSet neighbours = new BitSet();
    for (int stride = 1; stride < ranks.size(); stride *= NEIGHBOUR_RADIX) {
      for (int digit = 1; digit < NEIGHBOUR_RADIX && digit * stride < ranks.size(); digit++) {
        neighbours.set(ranks.get(Math.floorMod(own + digit * stride, ranks.size())));
        neighbours.set(ranks.get(Math.floorMod(own - digit * stride, ranks.size())));
      }
    }
    return neighbours;
  }

  /** Returns at most how many steps apart two members are. Up to 17, all are neighbours. */
  int neighbourSteps() {
    int steps = 0;
    for (int stride = 1; stride < members.size(); stride *= NEIGHBOUR_RADIX) {
      steps++;
    }
    return members.size() <= 2 * NEIGHBOUR_RADIX + 1 ? 1 : steps;
  }

  /** Writes the membership. */
  public Encoder encode(Encoder out) {
    return encode(out, members.keySet());
  }

  /** Writes the membership for a reader that lacks only the addresses of some ranks. */
  Encoder encode(Encoder out, Collection<Integer> unknown) {
    out.putInt(round).putLong(epoch).putInt(generation).putInt(size);
    out.putRankSet(Ranks.toBits(members.keySet()));
    return out.putList(unknown, (rank, each) -> address(rank).encode(each.putInt(rank)));
  }

  /** Reads a membership. */
  public static Membership decode(Decoder in) {
    return decode(in, _ -> null);
  }

  /** Reads a membership, and takes the addresses that it leaves out from those that are known. */
  static Membership decode(Decoder in, IntFunction<@Nullable PeerAddress> known) {
    int round = in.getInt(0, Integer.MAX_VALUE);
    long epoch = in.getLong();
    int generation = in.getInt(0, round);
    int size = in.getInt(1, Ranks.MAX_SIZE);
    BitSet ranks = in.getRankSet();
    SortedMap<Integer, PeerAddress> members = new TreeMap<>();
    for (int rank = ranks.nextSetBit(0); rank >= 0; rank = ranks.nextSetBit(rank + 1)) {
      PeerAddress address = known.apply(rank);
      if (address != null) {
        members.put(rank, address);
      }
    }
    for (int left = in.getInt(0, size); left > 0; left--) {
      members.put(in.getRank(), PeerAddress.decode(in));
    }
    if (members.isEmpty()
        || !Ranks.toBits(members.keySet()).equals(ranks)
        || members.lastKey() >= size) {
      throw new WireException("a membership whose ranks and addresses do not match");
    }
    return new Membership(round, epoch, generation, size, members);
  }
}
