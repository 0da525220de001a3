package io.muster.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.state.ThreadJob.Death;
import io.muster.state.ThreadJob.Program;
import io.muster.testing.LocalRanks;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Future;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Jobs with sharded state must end as if no rank had been lost. */
class ShardsTest {
  private static final int VALUES = 11;

  @TempDir Path folder;

  /** Each value of the shards depends on the total of all, and on every step before. */
  private static Program<Long> mixing(
      int steps, Consumer<ElasticState> setUp, BiConsumer<ProcessGroup, Long> inStep) {
    return group -> {
      int first = VALUES * group.rank() / group.size();
      long[] shard = LongStream.range(first, VALUES * (group.rank() + 1L) / group.size()).toArray();
      long[] total = {0};
      ElasticState state =
          new ElasticState(group)
              .register("total", Tensor.of(total))
              .registerShard("shard", Tensor.of(shard));
      setUp.accept(state);
      state.run(
          steps,
          step -> {
            Arrays.setAll(shard, i -> shard[i] * (2L * (first + i) + 3) + total[0] + step);
            inStep.accept(group, step);
            total[0] = LongStream.of(shard).sum();
            group.allReduce(Tensor.of(total), ReduceOp.SUM);
          });
      return total[0];
    };
  }

  private long undisturbed() throws Exception {
    return new ThreadJob(Files.createDirectory(folder.resolve("alone")), 1)
        .found(mixing(20, _ -> {}, (_, _) -> {}))
        .getFirst()
        .get();
  }

  /** Kills some ranks of 4 in one step, and replaces them. Returns all that end the job. */
  private List<Future<Long>> killing(
      Set<Integer> victims, long atStep, Consumer<ElasticState> setUp) throws Exception {
    ThreadJob job = new ThreadJob(folder, 4);
    List<Future<Long>> ranks =
        new ArrayList<>(
            job.found(
                mixing(
                    20,
                    setUp,
                    (group, step) -> {
                      if (step == atStep && victims.contains(group.rank())) {
                        throw new Death();
                      }
                    })));
    for (int victim : victims) {
      assertThat(ranks.get(victim).get()).isNull();
    }
    victims.forEach(victim -> ranks.set(victim, job.join(victim, mixing(20, setUp, (_, _) -> {}))));
    return ranks;
  }

  private void assertUndisturbed(List<Future<Long>> ranks) throws Exception {
    long expected = undisturbed();
    for (Future<Long> rank : ranks) {
      assertThat(rank.get()).isEqualTo(expected);
    }
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "3, 7", "1, 19"})
  void aReplacementGetsItsShardsFromTheMirror(int victim, long step) throws Exception {
    assertUndisturbed(killing(Set.of(victim), step, _ -> {}));
  }

  @Test
  void alsoIfItsProgramHasJoinedByItself() throws Exception {
    ThreadJob job = new ThreadJob(folder, 2);
    List<Future<Long>> founders =
        job.found(
            mixing(
                20,
                _ -> {},
                (group, step) -> {
                  if (step == 7 && group.rank() == 1) {
                    throw new Death();
                  }
                }));
    assertThat(founders.get(1).get()).isNull();
    Future<Long> replacement =
        job.join(
            1,
            group -> {
              group.join();
              return mixing(20, _ -> {}, (_, _) -> {}).run(group);
            });
    assertUndisturbed(List.of(founders.get(0), replacement));
  }

  @Test
  void twoRanksThatDoNotMirrorEachOtherMayDieAtOnce() throws Exception {
    assertUndisturbed(killing(Set.of(0, 2), 7, _ -> {}));
  }

  @Test
  void aRankThatDiesWithItsMirrorSendsTheJobBackToItsCheckpoint() throws Exception {
    assertUndisturbed(
        killing(Set.of(1, 2), 7, state -> state.useCheckpoint(folder.resolve("c"), 5)));
  }

  @Test
  void withoutACheckpointThatIsAnErrorOnEveryRank() throws Exception {
    for (Future<Long> rank : killing(Set.of(1, 2), 7, _ -> {})) {
      assertThatThrownBy(rank::get)
          .hasMessageContaining("The shards of rank 1 were lost together with their mirrors");
    }
  }

  @Test
  void aCheckpointLoadsOnAnotherNumberOfRanks() throws Exception {
    Consumer<ElasticState> saving = state -> state.useCheckpoint(folder.resolve("c"), 0);
    for (Future<Long> rank :
        new ThreadJob(Files.createDirectory(folder.resolve("four")), 4)
            .found(mixing(8, saving, (_, _) -> {}))) {
      rank.get();
    }
    assertUndisturbed(
        new ThreadJob(folder, 3)
            .found(mixing(20, saving, (_, step) -> assertThat(step).isGreaterThanOrEqualTo(8))));
  }

  @Test
  void whatTheProgramDoesBetweenRunsIsDoneOnceForAReplacementToo() throws Exception {
    ThreadJob job = new ThreadJob(folder, 2);
    Program<List<Long>> program =
        group -> {
          boolean dies = group.isMember() && group.rank() == 1;
          long[] shard = {0};
          long[] whole = {0};
          ElasticState state =
              new ElasticState(group)
                  .register("whole", Tensor.of(whole))
                  .registerShard("shard", Tensor.of(shard));
          for (int steps = 3; steps <= 9; steps += 3) {
            state.run(
                steps,
                _ -> {
                  shard[0]++;
                  whole[0]++;
                });
            assertThat(state.isCatchingUp()).isEqualTo(group.rank() == 1 && !dies && steps < 9);
            if (dies && steps == 6) {
              throw new Death();
            }
            shard[0] *= 10;
            whole[0] *= 10;
          }
          return List.of(shard[0], whole[0]);
        };
    List<Future<List<Long>>> founders = job.found(program);
    assertThat(founders.get(1).get()).isNull();
    assertThat(job.join(1, program).get())
        .containsExactly(3330L, 3330L)
        .isEqualTo(founders.get(0).get());
  }

  @Test
  void noStepRunsWithoutARankThatWasLostDuringASave() {
    LocalRanks.threads(
        3,
        group -> {
          Thread evictor =
              group.rank() > 0
                  ? null
                  : Thread.ofPlatform()
                      .daemon()
                      .start(
                          () -> {
                            while (folder.toFile().list().length == 0) {
                              Thread.onSpinWait();
                            }
                            group.evict(2, "a test");
                          });
          ElasticState state =
              new ElasticState(group)
                  .register("large", Tensor.of(new long[1 << 22]))
                  .requireAllRanks()
                  .useCheckpoint(folder.resolve("c"), 1);
          while (state.sync(Long.MAX_VALUE) && group.view().epoch() < 2) {
            assertThat(group.view().active()).hasSize(3);
          }
          if (evictor != null) {
            evictor.join();
          }
        });
  }
}
