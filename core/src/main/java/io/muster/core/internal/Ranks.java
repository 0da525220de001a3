package io.muster.core.internal;

import java.util.BitSet;
import java.util.Collection;
import java.util.List;
import java.util.StringJoiner;
import java.util.TreeSet;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/** Lists of ranks, as the API returns them and as messages name them. */
public final class Ranks {
  /** The most slots a group may have. It bounds every list read from a socket. */
  public static final int MAX_SIZE = 4096;

  /** The most consecutive ranks that a message names one by one. */
  private static final int MAX_RUN_NAMED = 8;

  private Ranks() {}

  /** Returns an unmodifiable list in ascending order. */
  public static List<Integer> sorted(Collection<Integer> ranks) {
    return List.copyOf(new TreeSet<>(ranks));
  }

  /** Returns the ranks below {@code size} that pass the test. */
  public static List<Integer> where(int size, IntPredicate test) {
    return IntStream.range(0, size).filter(test).boxed().toList();
  }

  public static BitSet toBits(Collection<Integer> ranks) {
    BitSet bits = new BitSet();
    ranks.forEach(bits::set);
    return bits;
  }

  /**
   * Returns "rank 2", "ranks 1, 3" or, for a long run, "ranks 0 to 63"; or "the others" if none can
   * be named.
   */
  public static String name(Collection<Integer> ranks) {
    if (ranks.isEmpty()) {
      return "the others";
    }
    List<Integer> all = sorted(ranks);
    StringJoiner names = new StringJoiner(", ", all.size() == 1 ? "rank " : "ranks ", "");
    for (int first = 0, end; first < all.size(); first = end) {
      end = first + 1;
      while (end < all.size() && all.get(end) == all.get(end - 1) + 1) {
        end++;
      }
      if (end - first > MAX_RUN_NAMED) {
        names.add(all.get(first) + " to " + all.get(end - 1));
      } else {
        all.subList(first, end).forEach(rank -> names.add(rank.toString()));
      }
    }
    return names.toString();
  }

  /** Returns as many as a message has room to say something about. */
  public static List<Integer> firstFew(List<Integer> ranks) {
    return ranks.subList(0, Math.min(ranks.size(), 8));
  }
}
