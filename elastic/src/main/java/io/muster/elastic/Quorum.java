package io.muster.elastic;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;

/**
 * The members that must all accept a proposal.
 *
 * @param voters can all reach each other
 * @param crashed are known to some voter to have crashed
 */
record Quorum(List<Integer> voters, List<Integer> crashed) {
  /**
   * Picks voters from those who promised: while any two cannot work together, the worst one goes.
   */
  static Quorum among(SortedMap<Integer, Promise> promises) {
    SortedMap<Integer, Promise> voters = new TreeMap<>(promises);
    voters.keySet().removeAll(reportedCrashed(promises));
    for (int worst; (worst = worstConnected(voters)) >= 0; ) {
      voters.remove(worst);
    }
    // Only the voters' leases show that a crashed rank cannot have voted against them.
    return new Quorum(List.copyOf(voters.keySet()), List.copyOf(reportedCrashed(voters)));
  }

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

  /** Returns whether the voters are most of those not crashed, or half of them with the lowest. */
  boolean isMajorityOf(Membership membership) {
    List<Integer> notCrashed = new ArrayList<>(membership.ranks());
    notCrashed.removeAll(crashed);
    int twice = 2 * voters.size();
    return twice > notCrashed.size()
        || (twice == notCrashed.size() && twice > 0 && voters.contains(notCrashed.getFirst()));
  }
}
