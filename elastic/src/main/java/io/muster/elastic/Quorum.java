package io.muster.elastic;

import io.muster.core.internal.Ranks;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;

/**
 * The members that must all accept a proposal. Unlike a classic Paxos quorum, it need only be a
 * majority of the members not known to have crashed, so that a group can shrink to one rank.
 *
 * @param voters the ranks that accept, which can all reach each other
 * @param crashed the ranks that some voter knows to have crashed
 */
record Quorum(List<Integer> voters, List<Integer> crashed) {
  /**
   * Picks the voters from the ranks that have promised. While any two of them cannot reach each
   * other, it leaves out the rank that is in the most such conflicts.
   */
  static Quorum among(SortedMap<Integer, Promise> promises) {
    SortedMap<Integer, Promise> voters = new TreeMap<>(promises);
    voters.keySet().removeAll(reportedCrashed(promises));
    for (int worst; (worst = worstConnected(voters)) >= 0; ) {
      voters.remove(worst);
    }
    // Count only the crashes that a remaining voter saw. That voter's lease is the proof that the
    // crashed rank has not voted in another quorum.
    return new Quorum(List.copyOf(voters.keySet()), List.copyOf(reportedCrashed(voters)));
  }

  /** Returns the ranks that any of the promises reports as crashed. */
  static SortedSet<Integer> reportedCrashed(Map<Integer, Promise> promises) {
    SortedSet<Integer> crashed = new TreeSet<>();
    for (Promise promise : promises.values()) {
      crashed.addAll(promise.crashed());
    }
    return crashed;
  }

  /** Returns the rank in the most conflicts, the highest on a tie, or -1 if there are none. */
  private static int worstConnected(SortedMap<Integer, Promise> voters) {
    SortedMap<Integer, BitSet> conflicts = new TreeMap<>();
    for (Map.Entry<Integer, Promise> one : voters.entrySet()) {
      for (int other : one.getValue().unreachable()) {
        if (voters.containsKey(other)) {
          conflicts.computeIfAbsent(one.getKey(), _ -> new BitSet()).set(other);
          conflicts.computeIfAbsent(other, _ -> new BitSet()).set(one.getKey());
        }
      }
    }
    int worst = -1;
    int most = 1;
    for (Map.Entry<Integer, BitSet> one : conflicts.entrySet()) {
      if (one.getValue().cardinality() >= most) {
        most = one.getValue().cardinality();
        worst = one.getKey();
      }
    }
    return worst;
  }

  /** Returns the members that neither vote nor have crashed, and so must be fenced. */
  BitSet leftOutOf(Membership membership) {
    BitSet leftOut = Ranks.toBits(membership.members().keySet());
    leftOut.andNot(Ranks.toBits(voters));
    leftOut.andNot(Ranks.toBits(crashed));
    return leftOut;
  }

  /** Returns whether a rank may propose or accept with this quorum: it votes, in a majority. */
  boolean suits(int rank, Membership membership) {
    return voters.contains(rank) && isMajorityOf(membership);
  }

  /**
   * Returns whether the voters are more than half of the members that have not crashed, or exactly
   * half with the lowest rank among them.
   */
  boolean isMajorityOf(Membership membership) {
    BitSet notCrashed = Ranks.toBits(membership.members().keySet());
    BitSet votes = Ranks.toBits(voters);
    votes.and(notCrashed);
    notCrashed.andNot(Ranks.toBits(crashed));
    int twice = 2 * votes.cardinality();
    return twice > notCrashed.cardinality()
        || (twice == notCrashed.cardinality() && twice > 0 && votes.get(notCrashed.nextSetBit(0)));
  }
}
