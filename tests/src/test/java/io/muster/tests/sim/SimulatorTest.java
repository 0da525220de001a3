package io.muster.tests.sim;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Operation;
import io.muster.elastic.LossPolicy;
import io.muster.group.NodeSettings;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.membership.EntryMode;
import io.muster.transport.PeerAddress;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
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

  /** The last rank's frames arrive, but it gets none. The others finish, and close. */
  @Test
  void ranksThatCloseCommitTheirLastCollectiveOnOneThatIsStuckInIt() {
    World world = new World(0, 1, null);
    world.maxLatencyNs = World.MS;
    try (Arena _ = world.arena) {
      List<SimProcess> ranks =
          IntStream.range(0, 3).mapToObj(rank -> founder(world, rank)).toList();
      List<PeerAddress> addresses = ranks.stream().map(rank -> rank.network.self()).toList();
      ranks.forEach(rank -> rank.node.onFounded(addresses));
      ranks.forEach(rank -> runUntilDone(world, rank.node.connecting()));
      List<CollectiveOp> sums = new ArrayList<>();
      int[][] values = {{1}, {2}, {4}};
      for (SimProcess rank : ranks) {
        ranks.getLast().network.linkTo(rank).losesAll = true;
        int[] own = values[sums.size()];
        sums.add(
            Caller.collective(
                Signature.whole(
                    Signature.Kind.ALL_REDUCE, DType.INT32, 1, ReduceOp.SUM, Signature.NO_ROOT),
                own,
                own));
      }
      for (int rank = 0; rank < 3; rank++) {
        ranks.get(rank).node.group().submit(sums.get(rank));
      }
      for (int rank = 0; rank < 2; rank++) {
        runUntilDone(world, sums.get(rank));
        var _ = ranks.get(rank).node.close();
      }
      runUntilDone(world, sums.getLast());
      assertThat(values).isDeepEqualTo(new int[][] {{7}, {7}, {7}});
    }
  }

  private static SimProcess founder(World world, int rank) {
    NodeSettings settings =
        new NodeSettings(
            rank,
            3,
            EntryMode.FOUNDER,
            World.TIMEOUT_NS,
            World.FAILURE_TIMEOUT_NS,
            LossPolicy.CONTINUE);
    return new SimProcess(world, null, rank, settings);
  }

  private static void runUntilDone(World world, Operation<?> operation) {
    world.processes.values().forEach(SimProcess::wake);
    while (!operation.isDone()) {
      world.runNextEvent();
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
