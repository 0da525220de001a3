package io.muster.tests;

import static io.muster.tests.Fixtures.onThread;
import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.FailurePolicy;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.Message;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Making, using and leaving subgroups, also when their ranks do so at different times. */
class SubgroupTest {
  /** All-reduces the bit of each member's rank in the root group, and returns the sum. */
  private static int sumOfRankBits(ProcessGroup group, int rootGroupRank, int count) {
    int[] data = new int[count];
    Arrays.fill(data, 1 << rootGroupRank);
    group.allReduce(Tensor.of(data), ReduceOp.SUM);
    assertThat(Arrays.stream(data).distinct()).hasSize(1);
    return data[0];
  }

  @Test
  void ranksAreNumberedByTheirPlacesAndSubgroupsNest() {
    LocalRanks.threads(
        4,
        world -> {
          if (world.rank() == 1) {
            assertThatThrownBy(() -> world.subgroup(List.of(3, 0, 2)))
                .hasMessageContaining("Only the listed ranks");
            assertThatThrownBy(() -> world.subgroup(List.of(1, 1))).hasMessageContaining("twice");
            assertThatThrownBy(() -> world.subgroup(List.of(1, 4)))
                .hasMessageContaining("only ranks 0 to 3");
            assertThat(sumOfRankBits(world.subgroup(List.of(1)), 1, 1)).isEqualTo(2);
          } else {
            ProcessGroup outer = world.subgroup(List.of(3, 0, 2));
            int[] rootGroupRanks = new int[outer.size()];
            outer.allGather(Tensor.of(new int[] {world.rank()}), Tensor.of(rootGroupRanks));
            assertThat(rootGroupRanks).containsExactly(3, 0, 2);
            assertThat(outer.isSubgroup()).isTrue();
            assertThat(world.isSubgroup()).isFalse();
            assertThatThrownBy(outer::admitWaiting)
                .isInstanceOf(IllegalStateException.class)
                .hasMessageContaining("root group");
            if (outer.rank() != 1) {
              assertThat(sumOfRankBits(outer.subgroup(List.of(2, 0)), world.rank(), 1))
                  .isEqualTo(0b1100);
            }
          }
          assertThat(world.barrier().contributors()).hasSize(4);
        });
  }

  @ParameterizedTest
  @EnumSource(Transport.class)
  void overlappingSubgroupsRunOnSeveralThreadsAtOnce(Transport transport) {
    List<List<Integer>> lists =
        List.of(
            List.of(0, 1, 2),
            List.of(3, 2, 1),
            List.of(0, 1, 2),
            List.of(0, 3),
            List.of(0, 1, 2, 3));
    LocalRanks.threads(
        4,
        options -> options.transport(transport),
        world -> {
          List<CompletableFuture<Object>> threads = new ArrayList<>();
          for (List<Integer> list : lists) {
            if (list.contains(world.rank())) {
              ProcessGroup group = list.size() == 4 ? world : world.subgroup(list);
              threads.add(onThread(() -> exercise(group, list)));
            }
          }
          threads.forEach(CompletableFuture::join);
        });
  }

  private static Object exercise(ProcessGroup group, List<Integer> list) {
    Random random = new Random(list.hashCode());
    int rank = group.rank();
    for (int step = 0; step < 60; step++) {
      Exercise exercise = Exercise.random(random, group.size(), step % 4 == 0 ? 200_000 : 9);
      int[] input = exercise.input(rank);
      int[] output = exercise.output(rank, input);
      Work<Message> send =
          group.isend(
              Tensor.of(pattern(exercise.count(), list.hashCode())), (rank + 1) % group.size());
      Outcome outcome = exercise.run(group, input, output);
      assertThat(Arrays.equals(output, exercise.expected(rank, outcome.contributors())))
          .as(exercise::toString)
          .isTrue();
      int[] received = new int[exercise.count()];
      group.recv(Tensor.of(received), ProcessGroup.ANY_SOURCE);
      assertThat(Arrays.equals(received, pattern(received.length, list.hashCode()))).isTrue();
      send.await();
    }
    return group;
  }

  @Test
  void aCollectiveThatOnlyOneRankHasBegunHoldsUpNoOtherGroup() {
    LocalRanks.threads(
        2,
        world -> {
          List<ProcessGroup> groups =
              Stream.generate(() -> world.subgroup(List.of(0, 1))).limit(40).toList();
          List<Work<Outcome>> works = new ArrayList<>();
          for (ProcessGroup group : world.rank() == 0 ? groups : groups.reversed()) {
            works.add(group.async().broadcast(Tensor.of(new int[300_000]), 0));
            if (world.rank() == 1) {
              works.getLast().await();
            }
          }
          works.forEach(work -> assertThat(work.await().contributors()).hasSize(2));
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 3})
  void aMessageWaitsForARankThatMakesTheSubgroupAfterItsSenderHasClosedIt(int count) {
    LocalRanks.threads(
        2,
        world -> {
          int[] data = pattern(count, world.rank());
          if (world.rank() == 0) {
            try (ProcessGroup pair = world.subgroup(List.of(0, 1))) {
              pair.send(Tensor.of(data), 1);
            }
          }
          letRankZeroGoFirst(world);
          awaitRankZerosLeave(world);
          if (world.rank() == 1) {
            ProcessGroup pair = world.subgroup(List.of(0, 1));
            pair.recv(Tensor.of(data), 0);
            assertThatThrownBy(() -> pair.recv(Tensor.of(data), 0))
                .isInstanceOf(RankFailedException.class)
                .hasMessageContaining("closed");
          }
          assertThat(data).isEqualTo(pattern(count, 0));
          world.barrier();
        });
  }

  @Test
  void aLossReachesEachGroupInItsOwnCollectivesUnderItsOwnPolicy() {
    LocalRanks.threads(
        4,
        world -> {
          ProcessGroup continuing = world.subgroup(List.of(3, 2, 1, 0));
          ProcessGroup throwing = world.subgroup(List.of(3, 2, 1, 0), FailurePolicy.THROW);
          world.barrier();
          if (world.rank() == 1) {
            world.close();
            assertThat(continuing.isMember()).isFalse();
            assertThatThrownBy(continuing::barrier).isInstanceOf(IllegalStateException.class);
            return;
          }
          assertThat(sumOfRankBits(continuing, world.rank(), 100_000)).isEqualTo(0b1101);
          assertThat(continuing.view().active()).containsExactly(0, 1, 3);
          assertThat(throwing.view().active()).hasSize(4);
          assertThat(world.view().active()).hasSize(4);
          assertThat(catchThrowableOfType(RankFailedException.class, throwing::barrier).ranks())
              .containsExactly(2);
          assertThat(throwing.barrier().contributors()).containsExactly(0, 1, 3);
          world.barrier();
          assertThat(
                  world.subgroup(List.of(1, 0, 2, 3), FailurePolicy.THROW).barrier().contributors())
              .containsExactly(1, 2, 3);
        });
  }

  @Test
  void aRankThatNeverMakesTheSubgroupIsNamedAndNotEvicted() {
    CountDownLatch timedOut = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        options -> options.timeout(Duration.ofSeconds(4)),
        world -> {
          if (world.rank() == 1) {
            OperationTimeoutException failure =
                catchThrowableOfType(
                    OperationTimeoutException.class, world.subgroup(List.of(1, 0))::barrier);
            assertThat(failure.missing()).containsExactly(1);
            assertThat(failure).hasMessageContaining("In subgroup [1, 0]");
            timedOut.countDown();
          }
          timedOut.await();
          assertThat(world.barrier().contributors()).hasSize(2);
        });
  }

  @Test
  void subgroupsCanBeMadeAndClosedOverAndOver() {
    LocalRanks.threads(
        3,
        world -> {
          for (int i = 0; i < 300; i++) {
            try (ProcessGroup group = world.subgroup(List.of(0, 1, 2))) {
              assertThat(sumOfRankBits(group, world.rank(), i % 2 == 0 ? 1 : 20_000))
                  .isEqualTo(0b111);
            }
          }
        });
  }

  /** Lets rank 1 go on only when rank 0 is past this point. */
  private static void letRankZeroGoFirst(ProcessGroup world) {
    if (world.rank() == 0) {
      world.send(Tensor.of(new int[0]), 1);
    } else {
      world.recv(Tensor.of(new int[0]), 0);
    }
  }

  @Test
  void aRevocationWaitsForARankThatMakesTheSubgroupLate() {
    LocalRanks.threads(
        2,
        world -> {
          if (world.rank() == 0) {
            try (ProcessGroup pair = world.subgroup(List.of(0, 1))) {
              pair.revoke("bad batch");
            }
          }
          letRankZeroGoFirst(world);
          awaitRankZerosLeave(world);
          if (world.rank() == 1) {
            assertThatThrownBy(world.subgroup(List.of(0, 1))::barrier)
                .isInstanceOf(RevokedException.class);
          }
          world.barrier();
        });
  }

  /**
   * Makes rank 1 wait until it has heard that rank 0 left an earlier subgroup. Rank 0 makes and
   * closes another subgroup, and rank 1 waits to see it leave that one. Leaving takes the same
   * messages each time, so those of the earlier subgroup have arrived by then.
   */
  private static void awaitRankZerosLeave(ProcessGroup world) {
    ProcessGroup later = world.subgroup(List.of(1, 0));
    if (world.rank() == 0) {
      later.close();
    } else {
      assertThat(later.barrier().contributors()).containsExactly(0);
    }
  }

  @Test
  void closingAParentLeavesTheSubgroupsThatThisRankNeverMade() {
    LocalRanks.threads(
        2,
        world -> {
          ProcessGroup parent = world.subgroup(List.of(0, 1));
          if (world.rank() == 0) {
            parent.close();
          } else {
            assertThat(parent.subgroup(List.of(0, 1)).barrier().contributors()).containsExactly(1);
          }
          world.barrier();
        });
  }

  @Test
  void aSubgroupThatARevocationKeptOthersFromMakingIsLeftByThem() {
    LocalRanks.threads(
        2,
        world -> {
          ProcessGroup onlyOnRankZero =
              world.rank() == 0 ? world.subgroup(List.of(0, 1), FailurePolicy.THROW) : null;
          world.resume();
          if (onlyOnRankZero != null) {
            assertThatThrownBy(() -> onlyOnRankZero.recv(Tensor.of(new int[1]), 1))
                .isInstanceOf(RankFailedException.class);
          }
          assertThat(world.subgroup(List.of(0, 1)).barrier().contributors()).hasSize(2);
        });
  }
}
