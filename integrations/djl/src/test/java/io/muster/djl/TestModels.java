package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.DefaultTrainingConfig;
import ai.djl.training.EasyTrain;
import ai.djl.training.Trainer;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.BatchSampler;
import ai.djl.training.dataset.Sampler;
import ai.djl.training.dataset.SequenceSampler;
import ai.djl.training.evaluator.Accuracy;
import ai.djl.training.listener.TrainingListener;
import ai.djl.training.loss.Loss;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.LinearTracker;
import ai.djl.training.tracker.Tracker;
import io.muster.ProcessGroup;
import java.nio.FloatBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Small models, and samples that carry their own index. */
final class TestModels {
  static final int FEATURES = 8;
  static final int CLASSES = 3;
  static final Shape INPUT = new Shape(1, FEATURES);

  private TestModels() {}

  static Model model(Block... layers) {
    Model model = Model.newInstance("net");
    model.setBlock(new SequentialBlock().addAll(layers));
    return model;
  }

  static Block linear(int units) {
    return Linear.builder().setUnits(units).build();
  }

  static Model mlp() {
    return model(linear(16), Activation.tanhBlock(), linear(CLASSES));
  }

  /** Loads a model that {@code tests/src/test/python/make_torchscript.py} has written. */
  static Model script(String name) throws Exception {
    // With its optimizer, DJL cannot evaluate a scripted model that it has trained.
    System.setProperty("ai.djl.pytorch.graph_optimizer", "false");
    Model model = Model.newInstance(name);
    model.load(
        Path.of(TestModels.class.getResource("/" + name + ".pt").toURI()),
        name,
        Map.of("trainParam", "true"));
    return model;
  }

  static Optimizer optimizer(String name) {
    // A rate that falls makes the count of updates matter.
    Tracker rate =
        LinearTracker.builder().setBaseValue(0.02f).optSlope(-1e-5f).optMinValue(1e-3f).build();
    return switch (name) {
      case "sgd" ->
          Optimizer.sgd()
              .setLearningRateTracker(rate)
              .optMomentum(0.9f)
              .optWeightDecays(1e-3f)
              .build();
      case "adam" -> Optimizer.adam().optLearningRateTracker(rate).build();
      default -> Optimizer.adamW().optLearningRateTracker(rate).build();
    };
  }

  /** Returns a config whose first weights follow from the seed. */
  static DefaultTrainingConfig config(String optimizer, long seed) {
    Random random = new Random(seed);
    return new DefaultTrainingConfig(Loss.softmaxCrossEntropyLoss())
        .optOptimizer(optimizer(optimizer))
        .optInitializer(
            (manager, shape, _) ->
                manager.create(gaussians(random, (int) shape.size(), 0.3), shape),
            Parameter.Type.WEIGHT)
        .addEvaluator(new Accuracy())
        .addTrainingListeners(TrainingListener.Defaults.basic());
  }

  private static float[] gaussians(Random random, int count, double deviation) {
    float[] values = new float[count];
    for (int i = 0; i < count; i++) {
      values[i] = (float) (random.nextGaussian() * deviation);
    }
    return values;
  }

  /**
   * Returns the first samples of one endless list. A label is which of the first features is
   * largest.
   */
  static ArrayDataset samples(Model owner, int count, Sampler sampler) {
    NDArray rows =
        owner
            .getNDManager()
            .create(gaussians(new Random(1), count * FEATURES, 1), new Shape(count, FEATURES));
    return new ArrayDataset.Builder()
        .setData(rows)
        .optLabels(rows.get(":, :" + CLASSES).argMax(1))
        .setSampling(sampler)
        .build();
  }

  static Sampler plain(int batchSize) {
    return new BatchSampler(new SequenceSampler(), batchSize);
  }

  static float[] weights(Model model) {
    List<float[]> parts =
        model.getBlock().getParameters().values().stream()
            .map(each -> each.getArray().toFloatArray())
            .toList();
    FloatBuffer all = FloatBuffer.allocate(parts.stream().mapToInt(part -> part.length).sum());
    parts.forEach(all::put);
    return all.array();
  }

  static void assertIdentical(ProcessGroup group, ElasticTrainer trainer) {
    assertThat(
            group
                .allGatherBytes(trainer.getStateDigest().getBytes(StandardCharsets.US_ASCII))
                .values())
        .allMatch(
            digest ->
                new String(digest, StandardCharsets.US_ASCII).equals(trainer.getStateDigest()));
  }

  static void train(Trainer trainer, Batch batch) {
    try (batch) {
      EasyTrain.trainBatch(trainer, batch);
      trainer.step();
    }
  }
}
