package io.muster.tests.sim;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import java.lang.foreign.Arena;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SimulatorTest {
  @Test
  void thePromisesHoldThroughSeededFaults() {
    assertThat(Simulator.runAll(0, 1000))
        .containsKeys(
            "crashes",
            "evictions",
            "evictions by a call",
            "errors thrown",
            "resets in an agreement",
            "resets that lost bytes",
            "links redialled",
            "links given up",
            "large jobs",
            "connections forgotten",
            "recoveries by policy",
            "calls after readmissions",
            "cancelled receives",
            "remote reads",
            "remote reads refused",
            "shared heaps not grown",
            "CONTRIBUTIONs in undo copies",
            "CONTRIBUTIONs in tensors",
            "CONTRIBUTIONs in staging buffers",
            "RESULTs in tensors",
            "RESULTs in staging buffers",
            "decisions RERUN",
            "decisions ADMITTED",
            "decisions RANK_FAILED",
            "decisions MISMATCH",
            "decisions TIMED_OUT",
            "decisions REVOKED",
            "subgroup decisions RERUN",
            "subgroup decisions RANK_FAILED",
            "subgroup decisions REVOKED");
  }

  /** With fewer chunks than ranks, some ranks own none. */
  @Test
  void theFirstAllReduceOnOneHostMayHaveAnyNumberOfChunks() {
    for (int seed = 0; seed < 200; seed++) {
      World world = new World(seed, Integer.MAX_VALUE, null);
      world.usesSharedHeaps = true;
      runAllReduce(world, seed, 8, new Step(Step.Kind.ALL_REDUCE, 2400 + seed % 7 * 1024, 0, true));
    }
  }

  /** The simulated links hold less than a long chunk. */
  @Test
  void aLargeAllReduceNeverWaitsForAnIdleRankToEmptyItsLinks() {
    for (int seed = 0; seed < 48; seed++) {
      World world = new World(seed, Integer.MAX_VALUE, null);
      world.drains = false;
      runAllReduce(
          world, seed, 2 + seed % 3, new Step(Step.Kind.ALL_REDUCE, 500_000, 0, seed % 2 == 0));
    }
  }

  /** The scripted crash comes in the steps after it. */
  private static void runAllReduce(World world, int seed, int size, Step step) {
    Step small = new Step(Step.Kind.ALL_REDUCE, 2, 0, true);
    try (Arena _ = world.arena) {
      assertThatCode(new Scenario(world, size, List.of(step, small, small))::run)
          .as("seed " + seed)
          .doesNotThrowAnyException();
    }
  }

  @Test
  void aSeedAlwaysRunsTheSame() {
    for (long seed = 0; seed < 20; seed++) {
      StringBuilder first = new StringBuilder();
      StringBuilder second = new StringBuilder();
      Simulator.run(seed, first);
      Simulator.run(seed, second);
      assertThat(second.toString()).as("seed " + seed).isNotEmpty().isEqualTo(first.toString());
    }
  }

  /** From 17 hosts on, costs grow with the logarithm of the size, or at worst with the size. */
  @ParameterizedTest
  @CsvSource({"34, 1", "40, 2"})
  void aGroupFourTimesAsLargeLosesAHostAndAdmitsAnotherAtLittleMoreCost(int size, int perHost) {
    Map<String, Long> small = Scale.run(size, perHost);
    Map<String, Long> large = Scale.run(4 * size, perHost);
    small.forEach(
        (cost, value) -> {
          boolean isLogarithmic = cost.matches("links|messages for .*|the same.*");
          if (!cost.contains("heap")) {
            assertThat(large.get(cost)).as(cost).isBetween(1L, value * (isLogarithmic ? 2 : 5));
          }
        });
  }
}
