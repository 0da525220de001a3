package io.muster.examples;

import ai.djl.Model;
import ai.djl.metric.Metrics;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.listener.TrainingListenerAdapter;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import ai.djl.translate.TranslateException;
import io.muster.ProcessGroup;
import io.muster.djl.ElasticSampler;
import io.muster.djl.ElasticTrainer;
import java.io.IOException;
import java.util.List;
import java.util.Locale;

/**
 * Trains a 784-256-10 network on Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, 2017)
 * with DJL. {@code examples/djl/run} starts it, with {@code --upheaval}: then a rank kills itself,
 * and training goes on until that has been replaced and a fifth has come.
 */
public final class DjlFashionMnist {
  private static final int EPOCHS = 2;
  private static final int BATCH_PER_RANK = 32;
  private static final int KILL_AT_STEP = 100;
  private static final int RANKS_AT_THE_END = 5;

  private DjlFashionMnist() {}

  /** Runs one rank. */
  public static void main(String[] args) throws IOException, TranslateException {
    Perceptrons.stayOffline();
    boolean withFaults = List.of(args).contains("--upheaval");
    try (Model model = Perceptrons.of(256, 10)) {
      ArrayDataset training =
          FashionMnistArrays.load(model, "train", ElasticSampler.shuffled(BATCH_PER_RANK, 1));
      ArrayDataset test = FashionMnistArrays.load(model, "t10k", ElasticSampler.inOrder(500));
      try (ProcessGroup group = ProcessGroup.connect();
          ElasticTrainer trainer = new ElasticTrainer(group, model, config(group, withFaults))) {
        trainer.setMetrics(new Metrics());
        boolean joiner = !group.isMember();
        trainer.initialize(Perceptrons.INPUT);
        if (joiner) {
          System.out.println(
              "joined as rank " + group.rank() + " at step " + trainer.getStepCount());
        }
        EasyTrain.fit(trainer, EPOCHS, training, test);
        while (trainer.isCatchingUp()
            || (withFaults && group.view().active().size() < RANKS_AT_THE_END)) {
          EasyTrain.fit(trainer, 1, training, test);
        }
        System.out.printf(
            Locale.ROOT,
            "test accuracy %.4f after %d steps, state %s%n",
            trainer.getTrainingResult().getValidateEvaluation("Accuracy"),
            trainer.getStepCount(),
            trainer.getStateDigest().substring(0, 16));
      }
    }
  }

  private static TrainingConfig config(ProcessGroup group, boolean withFaults) {
    Tracker rate =
        Tracker.cosine().setBaseValue(2e-3f).optFinalValue(2e-4f).setMaxUpdates(850).build();
    DefaultTrainingConfig config =
        new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
            .optOptimizer(Optimizer.adam().optLearningRateTracker(rate).build())
            .addEvaluator(new Accuracy())
            .addTrainingListeners(TrainingListener.Defaults.logging());
    return withFaults && group.isMember() && group.rank() == 0
        ? config.addTrainingListeners(new KillListener())
        : config;
  }

  /** Kills its rank between a backward pass and the step. */
  private static final class KillListener extends TrainingListenerAdapter {
    private int batches;

    @Override
    public void onTrainingBatch(Trainer trainer, BatchData batch) {
      try {
        if (++batches == KILL_AT_STEP) {
          Kill.thisProcess("step " + batches);
        }
      } catch (IOException | InterruptedException e) {
        throw new IllegalStateException(e);
      }
    }
  }
}
