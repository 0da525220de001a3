package io.muster.elastic;

import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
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
    int worst = -1;
    int most = 1;
    for (Map.Entry<Integer, Promise> one : voters.entrySet()) {
      int conflicts = 0;
      for (Map.Entry<Integer, Promise> other : voters.entrySet()) {
        if (one.getValue().unreachable().contains(other.getKey())
            || other.getValue().unreachable().contains(one.getKey())) {
          conflicts++;
        }
      }
      if (conflicts >= most) {
        most = conflicts;
        worst = one.getKey();
      }
    }
    return worst;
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
    List<Integer> notCrashed = new ArrayList<>(membership.ranks());
    notCrashed.removeAll(crashed);
    Set<Integer> votes = new HashSet<>(voters);
    votes.retainAll(membership.members().keySet());
    int twice = 2 * votes.size();
    return twice > notCrashed.size()
        || (twice == notCrashed.size() && twice > 0 && voters.contains(notCrashed.getFirst()));
  }
}
