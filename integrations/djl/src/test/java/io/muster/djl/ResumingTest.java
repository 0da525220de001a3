package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Model;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.training.EasyTrain;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jobs that are stopped, and go on from a checkpoint. */
class ResumingTest {
  private static final int SAMPLES = 70;
  private static final int EPOCHS = 3;

  private static final class Stop extends RuntimeException {}

  @TempDir Path folder;

  private final List<Object> trained = new CopyOnWriteArrayList<>();

  private Path file() {
    return folder.resolve("checkpoint.safetensors");
  }

  private static Model net() {
    return TestModels.model(
        TestModels.linear(8), BatchNorm.builder().build(), TestModels.linear(TestModels.CLASSES));
  }

  /**
   * Runs a job that accumulates 2 batches, so that on 3 ranks an epoch ends in the middle. Returns
   * the digest.
   *
   * @param stop the step or epoch after which it saves and stops, such as "step 3"
   */
  private String run(int ranks, String stop) {
    Set<String> digests = ConcurrentHashMap.newKeySet();
    LocalRanks.threads(
        ranks,
        group -> {
          long[] steps = {0};
          try (Model model = net();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("adam", group.rank()))
                      .register("steps", Tensor.of(steps))) {
            ArrayDataset training =
                TestModels.samples(model, SAMPLES, ElasticSampler.shuffled(5, 7));
            ArrayDataset validation = TestModels.samples(model, 20, ElasticSampler.inOrder(5));
            trainer.initialize(TestModels.INPUT);
            assertThat(trainer.loadCheckpoint(file())).isEqualTo(trainer.getStepCount() > 0);
            EasyTrain.evaluateDataset(trainer, validation);
            while (trainer.getEpoch() < EPOCHS) {
              for (Batch batch : trainer.iterateDataset(training)) {
                trained.addAll(batch.getIndices());
                EasyTrain.trainBatch(trainer, batch);
                if (trainer.getBatchesSinceStep() == 2) {
                  trainer.step();
                  steps[0]++;
                  stopIf(stop.equals("step " + steps[0]), trainer);
                }
              }
              TestModels.assertIdentical(group, trainer);
              stopIf(stop.equals("epoch " + trainer.getEpoch()), trainer);
              EasyTrain.evaluateDataset(trainer, validation);
              trainer.notifyListeners(listener -> listener.onEpoch(trainer));
            }
            assertThat(steps[0]).isEqualTo(trainer.getStepCount());
            assertThat(trainer.getTrainingResult().getEpoch()).isEqualTo(EPOCHS);
            digests.add(trainer.getStateDigest());
          } catch (Stop e) {
            digests.add("stopped");
          }
        });
    assertThat(digests).hasSize(1);
    return digests.iterator().next();
  }

  private void stopIf(boolean stops, ElasticTrainer trainer) throws IOException {
    if (stops) {
      trainer.saveCheckpoint(file());
      throw new Stop();
    }
  }

  /** Step 5 is the last of the second epoch. */
  @ParameterizedTest
  @ValueSource(strings = {"step 1", "step 4", "step 5", "epoch 1", "epoch 2"})
  void onTheSameRanksItEndsWithTheSameBits(String stop) {
    String undisturbed = run(3, "");
    assertThat(run(3, stop)).isEqualTo("stopped");
    assertThat(run(3, "")).isEqualTo(undisturbed);
  }

  @ParameterizedTest
  @ValueSource(strings = {"step 4", "epoch 1"})
  void onFewerRanksEachSampleStillComesOnceInAnEpoch(String stop) {
    run(3, stop);
    run(2, "");
    assertThat(trained).hasSize(EPOCHS * SAMPLES);
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
      assertThat(trained.subList(epoch * SAMPLES, (epoch + 1) * SAMPLES)).doesNotHaveDuplicates();
    }
  }

  private void assertRefused(Supplier<Model> net, String optimizer, String tensor) {
    LocalRanks.threads(
        2,
        group -> {
          try (Model model = net.get();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config(optimizer, 0))
                      .register("steps", Tensor.of(new long[1]))) {
            trainer.initialize(TestModels.INPUT);
            String before = trainer.getStateDigest();
            assertThatThrownBy(() -> trainer.loadCheckpoint(file()))
                .isInstanceOf(IllegalArgumentException.class)
                .hasMessageContaining(tensor);
            assertThat(trainer.getStateDigest()).isEqualTo(before);
          }
        });
  }

  @Test
  void theCheckpointOfAnotherModelOrOptimizerIsRefused() {
    run(1, "step 1");
    assertRefused(
        TestModels::mlp, "adam", "\"model/01Linear_weight\" is FLOAT32[16, 8], but FLOAT32[8, 8]");
    assertRefused(ResumingTest::net, "adamw", "\"optimizer/AdamW/numUpdate\" is missing");
  }

  /** The job above saved it after its first epoch on 3 ranks. It must never be written again. */
  @Test
  void aCheckpointOfFormat1IsResumed() throws Exception {
    Files.copy(Path.of(getClass().getResource("/trainer-v1.safetensors").toURI()), file());
    assertThat(run(3, "step 4")).isEqualTo("stopped");
    assertThat(trained).as("3 more batches on each rank").hasSize(3 * 3 * 5);
  }

  /**
   * The job changes what it has registered after each validation, and is stopped during the second.
   */
  @Test
  void aResumeRepeatsWhatTheProgramDoesBetweenEpochs() {
    for (boolean stops : new boolean[] {true, false}) {
      LocalRanks.threads(
          2,
          group -> {
            long[] validations = {0};
            try (Model model = net();
                ElasticTrainer trainer =
                    new ElasticTrainer(group, model, TestModels.config("adam", 0))
                        .register("validations", Tensor.of(validations))
                        .useCheckpoint(file(), 0)) {
              trainer.initialize(TestModels.INPUT);
              ArrayDataset data = TestModels.samples(model, SAMPLES, ElasticSampler.shuffled(5, 7));
              while (trainer.getEpoch() < EPOCHS) {
                EasyTrain.fit(trainer, 1, data, data);
                if (stops && trainer.getEpoch() == 2) {
                  return;
                }
                validations[0]++;
              }
              assertThat(validations[0]).isEqualTo(EPOCHS);
              assertThat(trainer.getStepCount()).isEqualTo(EPOCHS * SAMPLES / 10);
            }
          });
    }
  }
}
