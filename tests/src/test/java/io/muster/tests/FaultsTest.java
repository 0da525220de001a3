package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.EvictedException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import io.muster.tests.soak.Chaos;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Kills and pauses real processes, through the {@link RunningRanks} that users' tests have too. */
class FaultsTest {
  /**
   * All-reduces a bit for each rank until the stop file exists, and prints each change of
   * contributors. It rejoins if it is evicted. The first element carries the request to stop, so
   * that all ranks stop after the same call.
   */
  static final class SummingRank {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        if (!group.isMember()) {
          assertThatThrownBy(group::barrier)
              .isInstanceOf(IllegalStateException.class)
              .hasMessageContaining("join()");
        }
        Outcome last = null;
        for (int[] data = new int[300_000]; data[0] >> 16 == 0; ) {
          try {
            if (!group.isMember()) {
              System.out.println("joined with " + group.join());
            }
            Arrays.fill(data, 1 << group.rank());
            data[0] = Files.exists(Path.of(args[0])) ? 1 << 16 : 0;
            Outcome outcome = group.allReduce(Tensor.of(data), ReduceOp.SUM);
            int expected = outcome.contributors().stream().mapToInt(rank -> 1 << rank).sum();
            assertThat(Arrays.stream(data).skip(1).allMatch(value -> value == expected)).isTrue();
            if (!outcome.equals(last)) {
              System.out.println("epoch " + outcome.epoch() + ": " + outcome.contributors());
            }
            last = outcome;
            group.admitWaiting();
          } catch (EvictedException e) {
            assertThatThrownBy(group::barrier).isInstanceOf(EvictedException.class);
            System.out.println("evicted");
          }
        }
      }
    }
  }

  @TempDir Path folder;

  private RunningRanks start(int size, Consumer<GroupOptions.Builder> options) {
    RunningRanks ranks = LocalRanks.start(size, options);
    ranks.runAll(SummingRank.class, folder.resolve("stop").toString());
    IntStream.range(0, size).forEach(rank -> ranks.awaitOutput(rank, "epoch 0"));
    return ranks;
  }

  private void finish(RunningRanks ranks) throws IOException {
    Files.createFile(folder.resolve("stop"));
    ranks.awaitSuccess();
  }

  @ParameterizedTest
  @EnumSource(Transport.class)
  void theLastRankSurvivesThreeKillsAndAdmitsAReplacement(Transport transport) throws IOException {
    // If a crashed rank were taken for a silent one, dropping it would take ten minutes.
    try (RunningRanks ranks =
        start(4, options -> options.transport(transport).failureTimeout(Duration.ofMinutes(10)))) {
      ranks.kill(0);
      ranks.kill(1);
      ranks.kill(2);
      ranks.awaitOutput(3, ": [3]");
      ranks.replace(0);
      ranks.awaitOutput(0, ": [0, 3]");
      finish(ranks);
    }
  }

  @Test
  void aPauseOfFiveSecondsChangesNothing() throws Exception {
    try (RunningRanks ranks = start(3, _ -> {})) {
      ranks.pause(1);
      Thread.sleep(5000);
      ranks.resume(1);
      finish(ranks);
      assertThatThrownBy(() -> ranks.awaitOutput(0, "epoch 1"))
          .hasMessageContaining("never printed");
    }
  }

  @Test
  void aSilentRankIsEvictedAndRejoins() throws IOException {
    try (RunningRanks ranks = start(3, options -> options.failureTimeout(Duration.ofSeconds(3)))) {
      ranks.pause(0);
      ranks.awaitOutput(2, "epoch 1: [1, 2]");
      ranks.resume(0);
      ranks.awaitOutput(0, "evicted");
      ranks.awaitOutput(0, "joined with [0]");
      ranks.awaitOutput(0, "epoch 2: [0, 1, 2]");
      finish(ranks);
    }
  }

  @Test
  void aRankThatWakesAfterTheOthersHaveLeftDoesNotGoOnAlone() throws IOException {
    try (RunningRanks ranks = start(3, options -> options.failureTimeout(Duration.ofSeconds(3)))) {
      ranks.pause(0);
      ranks.awaitOutput(2, "epoch 1: [1, 2]");
      ranks.kill(1);
      ranks.kill(2);
      ranks.resume(0);
      ranks.awaitOutput(0, "evicted");
      assertThat(ranks.awaitExit(0)).isOne();
      assertThatThrownBy(() -> ranks.awaitOutput(0, ": [0]"))
          .hasMessageContainingAll("never printed", "the group has ended");
    }
  }

  @Test
  void aShortChaosRunFindsNoViolation() throws Exception {
    assertThat(new Chaos(1).run(8)).contains("8 kills", "no wrong result");
  }

  /** Rank 0 dies between the two halves of the state that it gives to rank 2's replacement. */
  static final class StateTransferRank {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        boolean hasState = group.isMember();
        int[][] state = {new int[200_000], new int[200_000]};
        if (hasState) {
          Arrays.setAll(state, half -> Fixtures.pattern(200_000, half));
          group.barrier();
          if (group.rank() == 2) {
            Runtime.getRuntime().halt(9);
          }
          group.barrier();
          group.recoverRanks(2);
        } else {
          group.join();
        }
        while (!shareState(group, hasState, state)) {
          System.out.println("starting over");
        }
        assertThat(state[1]).isEqualTo(Fixtures.pattern(200_000, 1));
        System.out.println("going on with " + group.barrier().contributors());
      }
    }

    private static boolean shareState(ProcessGroup group, boolean hasState, int[][] state) {
      int[] holder = {hasState ? group.rank() : Integer.MAX_VALUE};
      group.allReduce(Tensor.of(holder), ReduceOp.MIN);
      try {
        for (int[] half : state) {
          group.broadcast(Tensor.of(half), holder[0]);
          if (group.rank() == 0) {
            Runtime.getRuntime().halt(9);
          }
        }
        return true;
      } catch (RankFailedException e) {
        return false;
      }
    }
  }

  @Test
  void aDeathWhileAJoinerIsGivenTheStateStartsTheTransferOver() {
    try (RunningRanks ranks = LocalRanks.start(3)) {
      ranks.runAll(StateTransferRank.class);
      ranks.awaitExit(2);
      ranks.replace(2);
      ranks.awaitOutput(2, "starting over");
      for (int rank : List.of(1, 2)) {
        assertThat(ranks.awaitOutput(rank, "going on")).endsWith("[1, 2]");
        assertThat(ranks.awaitExit(rank)).isZero();
      }
    }
  }
}
