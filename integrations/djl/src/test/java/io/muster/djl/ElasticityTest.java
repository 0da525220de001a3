package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.LambdaBlock;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.GradientCollector;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.listener.SaveModelTrainingListener;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import java.lang.reflect.InvocationHandler;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Ranks that leave and come. They are threads, so leaving is closing the group. */
class ElasticityTest {
  private static final int SAMPLES = 500;
  private static final int EPOCHS = 4;

  @TempDir Path folder;

  private ProcessGroup connect(int rank, boolean joining) {
    GroupOptions.Builder options =
        GroupOptions.builder()
            .rendezvous(folder.resolve("meet").toUri())
            .timeout(Duration.ofMinutes(1))
            .rank(rank);
    return ProcessGroup.connect((joining ? options.joining(true) : options.size(3)).build());
  }

  private static <T> Future<T> start(Callable<T> task) {
    FutureTask<T> future = new FutureTask<>(task);
    Thread.ofPlatform().daemon().start(future);
    return future;
  }

  /** A job in which rank 0 leaves in the first epoch, and is replaced in the second. */
  private final class Job {
    final String optimizer;
    final boolean prefetch;
    final List<List<Object>> trained =
        Stream.<List<Object>>generate(CopyOnWriteArrayList::new).limit(EPOCHS).toList();
    final List<Object> dropped = new CopyOnWriteArrayList<>();
    final CountDownLatch secondEpoch = new CountDownLatch(1);

    Job(String optimizer, boolean prefetch) {
      this.optimizer = optimizer;
      this.prefetch = prefetch;
    }

    /** Returns the digest at the end, or null from the rank that leaves. */
    String run(int rank, boolean joining) throws Exception {
      DefaultTrainingConfig config =
          TestModels.config(optimizer, rank)
              .addTrainingListeners(
                  new SaveModelTrainingListener(folder.resolve("from" + rank).toString(), null, 1));
      try (ProcessGroup group = connect(rank, joining);
          Model model =
              TestModels.model(
                  TestModels.linear(8),
                  BatchNorm.builder().build(),
                  TestModels.linear(TestModels.CLASSES))) {
        ElasticTrainer trainer =
            new ElasticTrainer(group, model, prefetch ? config.optExecutorService() : config);
        ArrayDataset training = TestModels.samples(model, SAMPLES, ElasticSampler.shuffled(10, 7));
        ArrayDataset validation = TestModels.samples(model, 40, ElasticSampler.inOrder(10));
        trainer.initialize(TestModels.INPUT);
        model.getBlock().getChildren().valueAt(0).freezeParameters(true);
        for (int epoch = 0; epoch < EPOCHS; epoch++) {
          for (Batch batch : trainer.iterateDataset(training)) {
            if (rank == 0 && trainer.getStepCount() == 5) {
              dropped.addAll(batch.getIndices());
              // Closing the model under batches that are being fetched ahead would crash the
              // engine.
              assertThat(ForkJoinPool.commonPool().awaitQuiescence(1, TimeUnit.MINUTES)).isTrue();
              return null;
            }
            if (epoch == 1 && batch.getProgress() > 100 && !group.view().active().contains(0)) {
              secondEpoch.countDown();
              group.recoverRanks(0); // Not left to the trainer, so that the test knows the step.
            }
            trained.get(epoch).addAll(batch.getIndices());
            TestModels.train(trainer, batch);
            if (trainer.getStepCount() == 10) { // A joiner never gets here.
              model.getBlock().getChildren().valueAt(0).freezeParameters(false);
            }
            if (trainer.getStepCount() % 7 == 0) {
              EasyTrain.evaluateDataset(trainer, validation);
            }
          }
          EasyTrain.evaluateDataset(trainer, validation);
          trainer.notifyListeners(listener -> listener.onEpoch(trainer));
        }
        assertThat(trainer.getTrainingResult().getEpoch()).isEqualTo(EPOCHS);
        trainer.close();
        return trainer.getStateDigest() + trainer.getTrainingResult().getEvaluations();
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"sgd, false", "adam, true", "adamw, false"})
  void aReplacementTakesUpTheStateAndThePosition(String optimizer, boolean prefetch)
      throws Exception {
    Job job = new Job(optimizer, prefetch);
    List<Future<String>> founders =
        Stream.of(0, 1, 2).map(rank -> start(() -> job.run(rank, false))).toList();
    assertThat(founders.get(0).get()).isNull();
    job.secondEpoch.await();
    assertThat(job.run(0, true)).isEqualTo(founders.get(1).get()).isEqualTo(founders.get(2).get());

    List<Long> all = LongStream.range(0, SAMPLES).boxed().toList();
    assertThat(job.dropped).hasSize(10);
    job.trained.getFirst().addAll(job.dropped);
    assertThat(job.trained)
        .allSatisfy(epoch -> assertThat(epoch).containsExactlyInAnyOrderElementsOf(all));
    assertThat(folder.resolve("from1").toFile().list()).containsExactly("net-0001.params");
    assertThat(folder.resolve("from0").toFile().list())
        .containsExactlyInAnyOrder("net-0002.params", "net-0003.params", "net-0004.params");
    assertThat(folder.resolve("from2")).doesNotExist();
  }

  /** A program that is given a trainer. */
  private interface Program {
    void run(ProcessGroup group, ElasticTrainer trainer, Model model) throws Exception;
  }

  private Future<String> start(Supplier<ProcessGroup> connector, Program program) {
    return start(
        () -> {
          try (ProcessGroup group = connector.get();
              Model model = TestModels.mlp();
              ElasticTrainer trainer =
                  new ElasticTrainer(group, model, TestModels.config("adam", 0))) {
            trainer.initialize(TestModels.INPUT);
            program.run(group, trainer, model);
            return trainer.getStateDigest();
          }
        });
  }

  @Test
  void aNewRankZeroThatMissedABreakFollowsTheOthers() throws Exception {
    Program program =
        (group, trainer, model) -> {
          ArrayDataset data = TestModels.samples(model, SAMPLES, ElasticSampler.inOrder(10));
          for (int epoch = 0; epoch < 3; epoch++) {
            for (Batch batch : trainer.iterateDataset(data)) {
              if (trainer.getStepCount() == 3) {
                group.recoverRanks(0);
              }
              TestModels.train(trainer, batch);
              if (trainer.getStepCount() % 4 == 0) {
                break;
              }
            }
          }
          assertThat(trainer.getStepCount()).isEqualTo(12);
        };
    List<Future<String>> stayers =
        Stream.of(1, 2).map(rank -> start(() -> connect(rank, false), program)).toList();
    start(() -> connect(0, false), (_, _, _) -> {}).get();
    assertThat(start(() -> connect(0, true), program).get()).isEqualTo(stayers.get(0).get());
  }

  @Test
  void aNewcomerOfAnExtensionHasItsShareOfTheNextPass() throws Exception {
    CountDownLatch extended = new CountDownLatch(1);
    List<Object> read = new CopyOnWriteArrayList<>();
    Program program =
        (group, trainer, model) -> {
          ArrayDataset data = TestModels.samples(model, 60, ElasticSampler.inOrder(10));
          for (Batch batch : trainer.iterateDataset(data)) {
            TestModels.train(trainer, batch);
            if (trainer.getStepCount() == 2) {
              group.extendTo(4);
              extended.countDown();
            }
          }
          trainer.iterateDataset(data).forEach(batch -> read.addAll(batch.getIndices()));
        };
    List<Future<String>> founders =
        Stream.of(0, 1, 2).map(rank -> start(() -> connect(rank, false), program)).toList();
    extended.await();
    GroupOptions newcomer =
        GroupOptions.builder().rendezvous(folder.resolve("meet").toUri()).rank(3).size(4).build();
    String digest = start(() -> ProcessGroup.connect(newcomer), program).get();
    for (Future<String> founder : founders) {
      assertThat(founder.get()).isEqualTo(digest);
    }
    assertThat(read).hasSize(60).doesNotHaveDuplicates();
  }

  /** Steps until told to stop, in a loop that has no dataset. Returns the digest. */
  private static String stepUntil(ProcessGroup group, Model model, Predicate<ElasticTrainer> done) {
    try (model;
        ElasticTrainer trainer =
            new ElasticTrainer(group, model, TestModels.config("adam", group.rank()))) {
      trainer.initialize(TestModels.INPUT);
      while (!done.test(trainer)) {
        try (NDManager scope = trainer.getManager().newSubManager();
            GradientCollector collector = trainer.newGradientCollector()) {
          collector.backward(
              trainer
                  .forward(new NDList(scope.randomNormal(new Shape(4, TestModels.FEATURES))))
                  .head()
                  .square()
                  .mean());
          trainer.step();
        }
      }
      return trainer.getStateDigest();
    }
  }

  /** A model that runs a hook whenever the array of its last parameter is asked for. */
  private static Model watched(Runnable hook) {
    Model model = TestModels.mlp();
    NDArray real = model.getNDManager().ones(new Shape(3));
    InvocationHandler spy =
        (_, method, args) -> {
          if (method.getName().equals("toByteBuffer")) {
            hook.run();
          }
          return method.invoke(real, args);
        };
    NDArray array =
        (NDArray)
            java.lang.reflect.Proxy.newProxyInstance(
                NDArray.class.getClassLoader(), new Class<?>[] {NDArray.class}, spy);
    ((SequentialBlock) model.getBlock())
        .add(
            new LambdaBlock(list -> list) {
              {
                addParameter(
                    Parameter.builder()
                        .setName("spy")
                        .setType(Parameter.Type.OTHER)
                        .optArray(array)
                        .optRequiresGrad(false)
                        .build());
              }
            });
    return model;
  }

  @Test
  void aDeathInTheTransferStartsItOver() throws Exception {
    CountDownLatch underWay = new CountDownLatch(1);
    Predicate<ProcessGroup> changed = group -> group.view().active().equals(List.of(1, 2, 3));
    List<Future<String>> founders =
        Stream.of(0, 1, 2)
            .map(
                rank ->
                    start(
                        () -> {
                          try (ProcessGroup group = connect(rank, false)) {
                            // Some parameters have been sent by then, and none of the optimizer's
                            // state.
                            Model model =
                                watched(
                                    () -> {
                                      if (rank == 0 && group.size() == 4) {
                                        throw new CancellationException("dies");
                                      }
                                    });
                            return stepUntil(
                                group,
                                model,
                                trainer -> {
                                  if (trainer.getStepCount() == 3) {
                                    underWay.countDown();
                                  }
                                  return changed.test(group);
                                });
                          }
                        }))
            .toList();
    underWay.await();
    try (ProcessGroup group = connect(3, true)) {
      assertThat(stepUntil(group, watched(() -> {}), _ -> true))
          .isEqualTo(founders.get(1).get())
          .isEqualTo(founders.get(2).get());
    }
    assertThatThrownBy(founders.get(0)::get).hasRootCauseMessage("dies");
  }

  @Test
  void aJoinerWithAnotherModelIsRefusedAndTheJobGoesOn() throws Exception {
    CountDownLatch underWay = new CountDownLatch(1);
    List<Future<String>> founders =
        Stream.of(0, 1, 2)
            .map(
                rank ->
                    start(
                        () -> {
                          try (ProcessGroup group = connect(rank, false)) {
                            return stepUntil(
                                group,
                                TestModels.mlp(),
                                _ -> {
                                  underWay.countDown();
                                  return group.size() == 4 && group.view().active().size() == 3;
                                });
                          }
                        }))
            .toList();
    underWay.await();
    try (ProcessGroup group = connect(3, true)) {
      assertThatThrownBy(() -> stepUntil(group, TestModels.model(TestModels.linear(2)), _ -> true))
          .hasMessageContainingAll(
              "rank 3 differs", "\"model/01Linear_weight\" is FLOAT32[2, 8], but FLOAT32[16, 8]");
    }
    assertThat(founders.get(0).get()).isEqualTo(founders.get(2).get());
  }

  /** Trains until it has lost a rank and has it back, and then for one more epoch. */
  static final class Sleeper {
    public static void main(String[] args) throws Exception {
      try (ProcessGroup group = ProcessGroup.connect();
          Model model = TestModels.mlp();
          ElasticTrainer trainer =
              new ElasticTrainer(group, model, TestModels.config("adam", group.rank()))) {
        trainer.initialize(TestModels.INPUT);
        ArrayDataset training = TestModels.samples(model, SAMPLES, ElasticSampler.shuffled(10, 7));
        while (trainer.isCatchingUp()
            || group.view().epoch() < 2
            || group.view().active().size() < 3) {
          EasyTrain.fit(trainer, 1, training, null);
          System.out.println("trained with " + group.view().active());
        }
        TestModels.assertIdentical(group, trainer);
      }
    }
  }

  @Test
  void aRankThatWasDroppedWhilePausedComesBackByItself() {
    try (RunningRanks ranks =
        LocalRanks.start(3, options -> options.failureTimeout(Duration.ofSeconds(3)))) {
      ranks.runAll(Sleeper.class);
      ranks.awaitOutput(1, "trained with [0, 1, 2]");
      ranks.pause(1);
      ranks.awaitOutput(0, "trained with [0, 2]");
      ranks.resume(1);
      ranks.awaitSuccess();
    }
  }
}
