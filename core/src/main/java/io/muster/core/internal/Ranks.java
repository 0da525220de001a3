package io.muster.core.internal;

import java.util.Collection;
import java.util.List;
import java.util.TreeSet;
import java.util.function.IntPredicate;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Lists of ranks, as the API returns them and as messages name them. */
public final class Ranks {
  /** The most slots a group may have. It bounds every list read from a socket. */
  public static final int MAX_SIZE = 4096;

  private Ranks() {}

  /** Returns an unmodifiable list in ascending order. */
  public static List<Integer> sorted(Collection<Integer> ranks) {
    return List.copyOf(new TreeSet<>(ranks));
  }

  /** Returns the ranks below {@code size} that pass the test. */
  public static List<Integer> where(int size, IntPredicate test) {
    return IntStream.range(0, size).filter(test).boxed().toList();
  }

  /** Returns "rank 2" or "ranks 1, 3"; or "the others" if none can be named. */
  public static String name(Collection<Integer> ranks) {
    if (ranks.isEmpty()) {
      return "the others";
    }
    return sorted(ranks).stream()
        .map(String::valueOf)
        .collect(Collectors.joining(", ", ranks.size() == 1 ? "rank " : "ranks ", ""));
  }

  /** Returns as many as a message has room to say something about. */
  public static List<Integer> firstFew(List<Integer> ranks) {
    return ranks.subList(0, Math.min(ranks.size(), 8));
  }
}
