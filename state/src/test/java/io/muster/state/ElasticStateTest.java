package io.muster.state;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.muster.ProcessGroup;
import io.muster.core.DivergenceException;
import io.muster.core.EvictedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.state.ThreadJob.Death;
import io.muster.state.ThreadJob.Program;
import io.muster.testing.LocalRanks;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Replicated state, as ranks leave and come. */
class ElasticStateTest {
  @TempDir Path folder;

  /** Returns a program that adds the number of contributors to a sum in each of 20 steps. */
  private static Program<Long> counting(BiConsumer<ProcessGroup, Long> afterStep) {
    return group -> {
      long[] sum = {100L * group.rank()};
      ElasticState state = new ElasticState(group).register("sum", Tensor.of(sum));
      boolean done =
          state.run(
              20,
              step -> {
                long[] one = {1};
                group.allReduce(Tensor.of(one), ReduceOp.SUM);
                sum[0] += one[0];
                afterStep.accept(group, step);
              });
      assertThat(done).isTrue();
      assertThat(state.step()).isEqualTo(20);
      return sum[0];
    };
  }

  @Test
  void aReplacementOfTheLeaderIsGivenTheStateAndTheStep() throws Exception {
    ThreadJob job = new ThreadJob(folder, 3);
    List<Future<Long>> founders =
        job.found(
            counting(
                (group, step) -> {
                  if (step == 5 && group.rank() == 0) {
                    throw new Death();
                  } else if (step == 9) {
                    group.recoverRanks(0);
                  }
                }));
    assertThat(founders.getFirst().get()).isNull();
    List<Long> taken = new ArrayList<>();
    long sum = job.join(0, counting((_, step) -> taken.add(step))).get();

    assertThat(taken.getFirst()).isEqualTo(10);
    assertThat(sum)
        .isEqualTo(2 * 20 + 6 + 10)
        .isEqualTo(founders.get(1).get())
        .isEqualTo(founders.get(2).get());
  }

  @Test
  void anEvictedRankIsAdmittedAgainAndLosesWhatItDidAlone() {
    LocalRanks.threads(
        3,
        group -> {
          long[] steps = {0};
          ElasticState state = new ElasticState(group).register("steps", Tensor.of(steps));
          while (state.sync(Long.MAX_VALUE) && group.view().epoch() < 2) {
            try {
              steps[0]++;
              if (state.step() == 5 && group.rank() == 0) {
                group.evict(2, "a test");
              }
              boolean full = state.step() == 5;
              while (full) {
                full =
                    group.allReduce(Tensor.of(new int[1]), ReduceOp.SUM).contributors().size() == 3;
              }
            } catch (EvictedException e) {
              steps[0] = -1;
            }
          }
          assertThat(group.view().active()).hasSize(3);
          assertThat(steps[0]).isEqualTo(state.step());
        });
  }

  @Test
  void aJoinerWithOtherTensorsIsRefusedAndTheJobGoesOn() throws Exception {
    ThreadJob job = new ThreadJob(folder, 2);
    CountDownLatch underWay = new CountDownLatch(2);
    List<Future<Long>> founders =
        job.found(
            counting(
                (group, step) -> {
                  if (step == 3) {
                    underWay.countDown();
                    group.recoverRanks(2);
                  }
                }));
    underWay.await();
    Future<Boolean> joiner =
        job.join(
            2,
            group ->
                new ElasticState(group).register("sum", Tensor.of(new long[2])).run(20, _ -> {}));
    assertThatThrownBy(joiner::get)
        .hasMessageContainingAll("rank 2 differs", "\"sum\" is INT64[2], but INT64[1]");
    assertThat(founders.get(0).get()).isEqualTo(40).isEqualTo(founders.get(1).get());
  }

  @Test
  void aJoinerReturnsAtOnceFromTheRunsThatTheOthersHaveFinished() throws Exception {
    ThreadJob job = new ThreadJob(folder, 1);
    CountDownLatch underWay = new CountDownLatch(1);
    Program<List<Long>> epochs =
        group -> {
          List<Long> taken = new ArrayList<>();
          ElasticState state = new ElasticState(group);
          for (int epoch = 1; epoch <= 3; epoch++) {
            state.run(
                10L * epoch,
                step -> {
                  taken.add(step);
                  if (step == 24) {
                    underWay.countDown();
                    group.recoverRanks(1);
                  }
                });
          }
          return taken;
        };
    Future<List<Long>> founder = job.found(epochs).getFirst();
    underWay.await();
    assertThat(job.join(1, epochs).get()).containsExactly(25L, 26L, 27L, 28L, 29L);
    assertThat(founder.get()).hasSize(30);
  }

  /** Runs 3 ranks, of which rank 2 adds this much to a weight near 1 in step 3. */
  private static void drift(float error, long steps, BiConsumer<float[], Throwable> check) {
    LocalRanks.threads(
        3,
        group -> {
          float[] weights = {1, 2};
          ElasticState state =
              new ElasticState(group)
                  .register("bias", Tensor.of(new float[3]))
                  .register("weights", Tensor.of(weights));
          check.accept(
              weights,
              catchThrowable(
                  () ->
                      state.run(
                          steps,
                          step -> weights[0] += step == 3 && group.rank() == 2 ? error : 0)));
        });
  }

  @ParameterizedTest
  @CsvSource({"0.001, 4", "0.001, 1000", "NaN, 1000"})
  void aDifferenceThrowsOnEveryRankAndNamesTheTensor(float error, long steps) {
    drift(
        error,
        steps,
        (_, thrown) ->
            assertThat(thrown)
                .isInstanceOf(DivergenceException.class)
                .hasMessageContainingAll("by step 4", "\"weights\"", "rank 0 and rank 2"));
  }

  @Test
  void roundingIsBroughtBackInLineWithTheLeader() {
    drift(
        2 * Math.ulp(1f),
        10,
        (weights, thrown) -> {
          assertThat(thrown).isNull();
          assertThat(weights).containsExactly(1, 2);
        });
  }

  @Test
  void aCounterMayNotDifferAtAll() {
    LocalRanks.threads(
        2,
        group -> {
          long[] tokens = {1L << 60};
          ElasticState state = new ElasticState(group).register("tokens", Tensor.of(tokens));
          assertThatThrownBy(() -> state.run(1, _ -> tokens[0] += group.rank()))
              .isInstanceOf(DivergenceException.class);
        });
  }

  @Test
  void mistakesAreNamed() {
    LocalRanks.threads(
        1,
        group -> {
          Tensor tensor = Tensor.of(new float[1]);
          ElasticState state = new ElasticState(group).register("a", tensor);
          assertThatThrownBy(() -> state.register("a", tensor))
              .hasMessageContaining("a name of its own");
          state.run(
              1,
              _ ->
                  assertThatThrownBy(() -> state.save(folder.resolve("c")))
                      .hasMessageContaining("middle of a step"));
          assertThatThrownBy(() -> state.register("b", tensor))
              .hasMessageContaining("once the state is in use");
        });
  }

  @Test
  void aJoinerThatMakesNoChecksIsRefusedAndTheJobGoesOn() throws Exception {
    ThreadJob job = new ThreadJob(folder, 2);
    CountDownLatch underWay = new CountDownLatch(2);
    List<Future<Long>> founders =
        job.found(
            counting(
                (group, step) -> {
                  if (step == 3) {
                    underWay.countDown();
                    group.recoverRanks(2);
                  }
                }));
    underWay.await();
    Future<Boolean> joiner =
        job.join(
            2,
            group ->
                new ElasticState(group)
                    .register("sum", Tensor.of(new long[1]))
                    .checkEvery(0)
                    .run(20, _ -> {}));
    assertThatThrownBy(joiner::get).hasMessageContaining("a check every 0 steps");
    assertThat(founders.get(0).get()).isEqualTo(founders.get(1).get());
  }
}
