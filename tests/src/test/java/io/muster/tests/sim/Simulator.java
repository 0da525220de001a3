package io.muster.tests.sim;

import java.lang.foreign.Arena;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.LongStream;

/**
 * Runs the production state machines through seeded faults. Usage: {@code [SEEDS [FIRST]]}; one
 * seed is traced.
 */
public final class Simulator {
  private Simulator() {}

  public static void main(String[] args) {
    long seeds = args.length > 0 ? Long.parseLong(args[0]) : 100_000;
    long first = args.length > 1 ? Long.parseLong(args[1]) : 0;
    if (seeds == 1) {
      StringBuilder trace = new StringBuilder();
      try {
        run(first, trace);
      } finally {
        System.out.print(trace);
      }
    } else {
      System.out.println(seeds + " seeds, no violation: " + runAll(first, seeds));
    }
  }

  /**
   * Returns how often each thing happened, so that a reader can see that the faults had an effect.
   */
  static Map<String, Long> runAll(long first, long seeds) {
    Map<String, Long> counts = new ConcurrentHashMap<>();
    LongStream.range(first, first + seeds)
        .parallel()
        .forEach(
            seed -> run(seed, null).forEach((what, count) -> counts.merge(what, count, Long::sum)));
    return new TreeMap<>(counts);
  }

  static Map<String, Long> run(long seed, StringBuilder trace) {
    boolean usesSharedHeaps = Math.floorMod(seed, 9) == 3;
    World world =
        new World(
            seed,
            usesSharedHeaps && seed % 4 > 0
                ? Integer.MAX_VALUE
                : usesSharedHeaps ? 2 : 1 + Math.floorMod(seed, 3),
            trace);
    world.usesSharedHeaps = usesSharedHeaps;
    world.usesStreams = Math.floorMod(seed, 9) >= 7;
    world.isLarge = Math.floorMod(seed, 81) <= 1;
    return run(world, seed);
  }

  static Map<String, Long> run(World world, long seed) {
    try (Arena _ = world.arena) {
      new Scenario(world).run();
      return world.checker.counts;
    } catch (RuntimeException | AssertionError e) {
      throw new AssertionError(
          "Seed " + seed + " (trace it with `bin/soak simulate 1 " + seed + "`): " + e.getMessage(),
          e);
    }
  }
}
