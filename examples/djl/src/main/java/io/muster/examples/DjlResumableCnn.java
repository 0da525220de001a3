package io.muster.examples;

import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.metric.Metrics;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Blocks;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.pooling.Pool;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.TrainingConfig;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Dataset;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.TranslateException;
import io.muster.ProcessGroup;
import io.muster.djl.ElasticSampler;
import io.muster.djl.ElasticTrainer;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;
import java.util.concurrent.CancellationException;

/**
 * Trains a convolutional network on Fashion-MNIST, with BatchNorm, a warm-up, clipping and
 * accumulation. Started again, on any number of ranks, it goes on from its checkpoint. Usage:
 * {@code CHECKPOINT}.
 */
public final class DjlResumableCnn {
  private static final int EPOCHS = 3;
  private static final int BATCH_PER_RANK = 32;
  private static final int BATCHES_PER_STEP = 2;
  private static final int STEPS_PER_CHECKPOINT = 100;

  private DjlResumableCnn() {}

  /** Runs one rank. */
  public static void main(String[] args) throws IOException, TranslateException {
    Perceptrons.stayOffline();
    try (Model model = network();
        ProcessGroup group = ProcessGroup.connect();
        ElasticTrainer trainer = new ElasticTrainer(group, model, config())) {
      Dataset training =
          FashionMnistArrays.load(model, "train", ElasticSampler.shuffled(BATCH_PER_RANK, 1));
      Dataset test = FashionMnistArrays.load(model, "t10k", ElasticSampler.inOrder(500));
      trainer.clipGradientNorm(2).useCheckpoint(Path.of(args[0]), STEPS_PER_CHECKPOINT);
      trainer.setMetrics(new Metrics());
      trainer.initialize(Perceptrons.INPUT);
      System.out.println("starting at step " + trainer.getStepCount());
      while (trainer.getEpoch() < EPOCHS) {
        trainOneEpoch(trainer, training);
      }
      EasyTrain.evaluateDataset(trainer, test);
      trainer.notifyListeners(listener -> listener.onEpoch(trainer));
      System.out.printf(
          Locale.ROOT,
          "test accuracy %.4f after %d steps, state %s%n",
          trainer.getTrainingResult().getValidateEvaluation("Accuracy"),
          trainer.getStepCount(),
          trainer.getStateDigest().substring(0, 16));
    } catch (CancellationException preempted) {
      System.out.println(preempted.getMessage());
    }
  }

  private static void trainOneEpoch(ElasticTrainer trainer, Dataset training)
      throws IOException, TranslateException {
    for (Batch batch : trainer.iterateDataset(training)) {
      try (batch) {
        EasyTrain.trainBatch(trainer, batch);
      }
      if (trainer.getBatchesSinceStep() >= BATCHES_PER_STEP) {
        trainer.step();
        if (trainer.getStepCount() % 50 == 0) {
          System.out.println("took step " + trainer.getStepCount());
        }
      }
    }
  }

  private static Model network() {
    SequentialBlock layers =
        new SequentialBlock().addSingleton(rows -> rows.reshape(-1, 1, 28, 28));
    for (int filters : new int[] {16, 32}) {
      layers
          .add(
              Conv2d.builder()
                  .setKernelShape(new Shape(3, 3))
                  .setFilters(filters)
                  .optBias(false)
                  .build())
          .add(BatchNorm.builder().build())
          .add(Activation.reluBlock())
          .add(Pool.maxPool2dBlock(new Shape(2, 2)));
    }
    Model model = Model.newInstance("cnn");
    model.setBlock(
        layers.add(Blocks.batchFlattenBlock()).add(Linear.builder().setUnits(10).build()));
    return model;
  }

  private static TrainingConfig config() {
    Engine.getInstance().setRandomSeed(1);
    Tracker decay =
        Tracker.cosine().setBaseValue(4e-3f).optFinalValue(2e-4f).setMaxUpdates(1200).build();
    Tracker rate = Tracker.warmUp().optWarmUpSteps(100).setMainTracker(decay).build();
    return new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
        .optOptimizer(Optimizer.adam().optLearningRateTracker(rate).build())
        .addEvaluator(new Accuracy())
        .addTrainingListeners(TrainingListener.Defaults.basic());
  }
}
