package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import ai.djl.Model;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.ParallelBlock;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.Sampler;
import io.muster.testing.LocalRanks;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Ranks together against DJL's own trainer in one process. */
class ParityTest {
  /** What a run ends with. */
  @SuppressWarnings("ArrayRecordComponent") // Results are never compared as wholes.
  record Result(float[] weights, Map<String, Float> evaluations) {}

  private static Result fit(Trainer trainer, int samples, Sampler sampler) throws Exception {
    Model model = trainer.getModel();
    try (model;
        trainer) {
      trainer.initialize(TestModels.INPUT);
      EasyTrain.fit(
          trainer,
          2,
          TestModels.samples(model, samples, sampler),
          TestModels.samples(model, 301, sampler));
      return new Result(TestModels.weights(model), trainer.getTrainingResult().getEvaluations());
    }
  }

  /** Runs 4 ranks with batches of 32, of which only rank 0 starts as the one process does. */
  private static void compare(
      Supplier<Model> net,
      String optimizer,
      int samples,
      GradientCompression compression,
      BiConsumer<Result, Result> check)
      throws Exception {
    Result alone =
        fit(net.get().newTrainer(TestModels.config(optimizer, 0)), samples, TestModels.plain(128));
    Set<String> endings = ConcurrentHashMap.newKeySet();
    LocalRanks.threads(
        4,
        group -> {
          Trainer trainer =
              new ElasticTrainer(
                  group, net.get(), TestModels.config(optimizer, group.rank()), compression);
          Result result = fit(trainer, samples, ElasticSampler.inOrder(32));
          endings.add(Arrays.toString(result.weights) + new TreeMap<>(result.evaluations));
          check.accept(result, alone);
        });
    assertThat(endings).hasSize(1);
  }

  private static double distance(Result one, Result other) {
    return IntStream.range(0, one.weights.length)
        .mapToDouble(i -> Math.abs(one.weights[i] - other.weights[i]))
        .max()
        .orElseThrow();
  }

  /**
   * Each is 50 steps. The last batches are whole, uneven, and too small for every rank to have one.
   */
  @ParameterizedTest
  @CsvSource({"sgd, 3200", "adam, 3200", "adamw, 3200", "sgd, 3143", "adam, 3075"})
  void fourRanksMatchOneProcess(String optimizer, int samples) throws Exception {
    compare(
        TestModels::mlp,
        optimizer,
        samples,
        GradientCompression.NONE,
        (ranks, alone) -> {
          System.out.println("The largest difference is " + distance(ranks, alone));
          assertThat(distance(ranks, alone)).isLessThan(1e-4);
          for (String name : List.of("train_Accuracy", "validate_Accuracy")) {
            assertThat(ranks.evaluations.get(name))
                .isCloseTo(alone.evaluations.get(name), within(1e-5f));
          }
          if (samples % 128 == 0) { // Else DJL counts a short batch as a whole one.
            assertThat(ranks.evaluations.get("train_loss"))
                .isCloseTo(alone.evaluations.get("train_loss"), within(1e-5f));
          }
        });
  }

  @Test
  void compressedGradientsComeClose() throws Exception {
    compare(
        TestModels::mlp,
        "sgd",
        3143,
        GradientCompression.BFLOAT16,
        (ranks, alone) -> assertThat(distance(ranks, alone)).isBetween(1e-5, 1e-2));
  }

  @Test
  void frozenUnusedAndSharedParametersFareAsInOneProcess() throws Exception {
    Supplier<Model> net =
        () -> {
          Block frozen = TestModels.linear(TestModels.FEATURES);
          frozen.freezeParameters(true);
          Block shared = TestModels.linear(TestModels.FEATURES);
          Block firstOnly =
              new ParallelBlock(
                  List::getFirst,
                  List.of(TestModels.linear(TestModels.CLASSES), TestModels.linear(5)));
          return TestModels.model(frozen, shared, Activation.tanhBlock(), shared, firstOnly);
        };
    compare(
        net,
        "sgd",
        3143,
        GradientCompression.NONE,
        (ranks, alone) -> assertThat(distance(ranks, alone)).isLessThan(1e-4));
  }

  @Test
  void runningMeansAreThoseOfAllSamples() throws Exception {
    Supplier<Model> net =
        () -> TestModels.model(BatchNorm.builder().build(), TestModels.linear(TestModels.CLASSES));
    compare(
        net,
        "sgd",
        3077,
        GradientCompression.NONE,
        (ranks, alone) -> {
          int means = 2 * TestModels.FEATURES;
          assertThat(Arrays.copyOfRange(ranks.weights, means, means + TestModels.FEATURES))
              .containsExactly(
                  Arrays.copyOfRange(alone.weights, means, means + TestModels.FEATURES),
                  within(1e-6f));
          assertThat(distance(ranks, alone)).isLessThan(0.3);
        });
  }
}
