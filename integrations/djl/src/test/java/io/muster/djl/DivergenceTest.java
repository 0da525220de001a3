package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import ai.djl.training.EasyTrain;
import ai.djl.training.TrainingConfig;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.DivergenceException;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Jobs in which the ranks could come apart. They must not, or must be told. */
class DivergenceTest {
  @TempDir Path folder;

  private interface Program {
    String run(ProcessGroup group) throws Exception;
  }

  /**
   * Runs two ranks, and a third that joins once they call {@link #admitAt}. Returns what each
   * returns.
   */
  private List<Future<String>> withJoiner(Program program) {
    List<Future<String>> ranks = new ArrayList<>();
    for (int rank = 0; rank < 3; rank++) {
      GroupOptions.Builder options =
          GroupOptions.builder().rendezvous(folder.resolve("meet").toUri()).rank(rank);
      boolean joins = rank == 2;
      FutureTask<String> task =
          new FutureTask<>(
              () -> {
                if (joins) {
                  joinerWanted.await();
                }
                try (ProcessGroup group =
                    ProcessGroup.connect(
                        (joins ? options.joining(true) : options.size(2)).build())) {
                  return program.run(group);
                }
              });
      Thread.ofPlatform().daemon().start(task);
      ranks.add(task);
    }
    return ranks;
  }

  private final CountDownLatch joinerWanted = new CountDownLatch(1);

  private void admitAt(long step, ProcessGroup group, ElasticTrainer trainer) {
    if (trainer.getStepCount() == step && group.size() == 2) {
      joinerWanted.countDown();
      group.recoverRanks(2);
    }
  }

  private static void assertAlike(List<Future<String>> ranks) throws Exception {
    assertThat(ranks.get(2).get()).isEqualTo(ranks.get(0).get()).isEqualTo(ranks.get(1).get());
  }

  /**
   * Trains from the trainer's epoch to the third, and returns the digest. The last batch is uneven.
   */
  private String train(
      ProcessGroup group, ElasticTrainer trainer, long joinStep, Runnable afterStep)
      throws Exception {
    trainer.initialize(TestModels.INPUT);
    ArrayDataset data = TestModels.samples(trainer.getModel(), 63, ElasticSampler.shuffled(10, 1));
    int batches = 0;
    for (int epoch = trainer.getEpoch(); epoch < 3; epoch++) {
      for (Batch batch : trainer.iterateDataset(data)) {
        admitAt(joinStep, group, trainer);
        TestModels.train(trainer, batch);
        afterStep.run();
        batches++;
      }
    }
    assertThat(batches).isPositive();
    return trainer.getStateDigest();
  }

  @Test
  void aJoinerIsGivenTheStateOfAnOptimizerThatWrapsAnotherAndClips() throws Exception {
    assertAlike(
        withJoiner(
            group -> {
              try (Model model = TestModels.mlp();
                  ElasticTrainer trainer =
                      new ElasticTrainer(
                          group,
                          model,
                          TestModels.config("adam", 0)
                              .optOptimizer(
                                  new ClippingOptimizer(
                                      TestModels.optimizer("adam"), model, 0.1f)))) {
                return train(group, trainer.checkEvery(0), 5, () -> {});
              }
            }));
  }

  @Test
  void andOfATrackerThatCounts() throws Exception {
    assertAlike(
        withJoiner(
            group -> {
              float[] rate = {0.05f};
              Optimizer optimizer =
                  Optimizer.sgd().setLearningRateTracker((Tracker) _ -> rate[0] *= 0.99f).build();
              try (Model model = TestModels.mlp();
                  ElasticTrainer trainer =
                      new ElasticTrainer(
                          group, model, TestModels.config("sgd", 0).optOptimizer(optimizer))) {
                return train(group, trainer.checkEvery(0), 5, () -> {});
              }
            }));
  }

  /** Neither a joiner nor a rank with no batch runs the loop's body for that step. */
  @Test
  void whatTheLoopChangesIsKeptAlikeIfItIsRegistered() throws Exception {
    assertAlike(
        withJoiner(
            group -> {
              try (Model model = TestModels.mlp();
                  ElasticTrainer trainer =
                      new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
                NDArray steps = model.getNDManager().zeros(new Shape());
                String digest =
                    train(
                        group,
                        trainer.register("steps", steps).checkEvery(1),
                        5,
                        () -> steps.addi(1));
                assertThat((long) steps.getFloat()).isEqualTo(trainer.getStepCount());
                return digest;
              }
            }));
  }

  @Test
  void soAreWeightsThatItClips() throws Exception {
    assertAlike(
        withJoiner(
            group -> {
              try (Model model = TestModels.mlp();
                  ElasticTrainer trainer =
                      new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
                Parameter first = model.getBlock().getParameters().valueAt(0);
                return train(group, trainer, 5, () -> first.getArray().stopGradient().muli(0.9f));
              }
            }));
  }

  @Test
  void whatIsNotRegisteredMakesTheRanksThrow() {
    List<Future<String>> ranks =
        withJoiner(
            group -> {
              int[] steps = {0};
              try (Model model = TestModels.mlp();
                  ElasticTrainer trainer =
                      new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
                trainer.onGradients(gradients -> gradients.get("03Linear_bias").muli(++steps[0]));
                return train(group, trainer, 5, () -> {});
              }
            });
    for (Future<String> rank : ranks) {
      assertThatThrownBy(rank::get)
          .hasCauseInstanceOf(DivergenceException.class)
          .hasMessageContainingAll("by step 7", "\"model/03Linear_bias\"", "rank 2");
    }
  }

  @Test
  void aJoinerTrainsWhenTheLoopHasStartedAtTheEpochOfACheckpoint() throws Exception {
    Path file = folder.resolve("checkpoint");
    LocalRanks.threads(
        1,
        group -> {
          try (Model model = TestModels.mlp();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("adam", 0))
                      .useCheckpoint(file, 0)) {
            trainer.initialize(TestModels.INPUT);
            EasyTrain.fit(
                trainer, 1, TestModels.samples(model, 63, ElasticSampler.shuffled(10, 1)), null);
          }
        });
    assertAlike(
        withJoiner(
            group -> {
              try (Model model = TestModels.mlp();
                  ElasticTrainer trainer =
                      new ElasticTrainer(group, model, TestModels.config("adam", 0))
                          .useCheckpoint(file, 0)) {
                // The epochs have 7, 4 and 4 steps, so the file has changed when the joiner comes.
                return train(group, trainer, 11, () -> {});
              }
            }));
  }

  @Test
  void buffersThatDjlCannotReachAreNamed() {
    for (int size = 1; size <= 2; size++) {
      LocalRanks.threads(
          size,
          group -> {
            try (Model model = TestModels.script("normalized");
                ElasticTrainer trainer =
                    new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
              assertThatThrownBy(
                      () -> {
                        NDList input = new NDList(model.getNDManager().ones(TestModels.INPUT));
                        train(group, trainer, -1, () -> trainer.evaluate(input));
                        trainer.saveCheckpoint(folder.resolve("checkpoint"));
                      })
                  .hasMessageContainingAll(
                      "BatchNorm1d.running_mean",
                      "BatchNorm1d.running_var",
                      group.size() == 1 ? "checkpoint" : "drift");
            }
          });
    }
  }

  /** DJL leaves such a model in inference mode until it is evaluated. */
  @Test
  void theyDoNoHarmWhileTheyDoNotChange() {
    LocalRanks.threads(
        2,
        group -> {
          try (Model model = TestModels.script("normalized");
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
            train(group, trainer, -1, () -> {});
            float[] predicted =
                trainer
                    .evaluate(new NDList(model.getNDManager().ones(TestModels.INPUT)))
                    .head()
                    .toFloatArray();
            float[] leaders = predicted.clone();
            group.broadcast(Tensor.of(leaders), 0);
            assertThat(predicted).isEqualTo(leaders);
          }
        });
  }

  @Test
  void mistakesAreRefused() {
    LocalRanks.threads(
        2,
        group -> {
          try (Model model = TestModels.mlp();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
            TrainingConfig elsewhere =
                TestModels.config("sgd", 0).optDevices(new Device[] {Device.gpu()});
            assertThatThrownBy(() -> new ElasticTrainer(group, model, elsewhere))
                .hasMessageContaining("trains on gpu(0), but the model is on cpu()");
            assertThatThrownBy(() -> trainer.clipGradientNorm(Double.NaN))
                .hasMessageContaining("more than 0");
            trainer.initialize(TestModels.INPUT);
            assertThatThrownBy(() -> trainer.clipGradientNorm(1))
                .hasMessageContaining("before the first call");
            assertThatThrownBy(trainer::step).hasMessageContaining("Call backward");
          }
        });
  }

  @Test
  void passesThatAreNotTrainedOnAreShuffledAnewToo() {
    LocalRanks.threads(
        1,
        group -> {
          try (Model model = TestModels.mlp();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("sgd", 0))) {
            trainer.initialize(TestModels.INPUT);
            ArrayDataset data = TestModels.samples(model, 20, ElasticSampler.shuffled(20, 1));
            List<List<?>> orders = new ArrayList<>();
            for (int pass = 0; pass < 3; pass++) {
              trainer.iterateDataset(data).forEach(batch -> orders.add(batch.getIndices()));
            }
            assertThat(orders).hasSize(3).doesNotHaveDuplicates();
            assertThat(trainer.getEpoch()).isZero();
          }
        });
  }
}
