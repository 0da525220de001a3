package io.muster.tests.sim;

import java.lang.foreign.Arena;
import java.util.List;
import java.util.stream.Stream;

/**
 * Counts the messages of a large group: in a small and a larger checked all-reduce, and when a rank
 * crashes in a third. Usage: {@code [RANKS..]}.
 */
public final class Scale {
  private static final int LARGE_COUNT = 16 * 1024;

  /** Messages of all ranks together. Heartbeats are not counted. */
  record Counts(long small, long large, long viewChange) {}

  private Scale() {}

  public static void main(String[] args) {
    System.out.println("ranks  per host  frames, 8 B  frames, 64 KiB  messages per view change");
    for (String ranks : args.length > 0 ? args : new String[] {"8", "64", "256"}) {
      for (int perHost : new int[] {1, 4}) {
        Counts counts = count(Integer.parseInt(ranks), perHost);
        System.out.printf(
            "%5s %9d %12d %15d %25d%n",
            ranks, perHost, counts.small, counts.large, counts.viewChange);
      }
    }
  }

  static Counts count(int size, int ranksPerHost) {
    World world = new World(0, ranksPerHost, null);
    List<Step> steps =
        Stream.of(2, LARGE_COUNT, 2, 2)
            .map(count -> new Step(Step.Kind.ALL_REDUCE, count, 0, true))
            .toList();
    try (Arena _ = world.arena) {
      new Scenario(world, size, steps).run();
    }
    Checker checker = world.checker;
    Checker.require(
        world.processes.values().stream().filter(process -> process.program.left).count()
            == size - 1,
        "not all survivors finished");
    Checker.require(checker.decisions() == 1, checker.decisions() + " decisions for one crash");
    return new Counts(
        checker.framesBySequence.get(0), checker.framesBySequence.get(1), checker.votes);
  }
}
