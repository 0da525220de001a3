package io.muster.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.types.Shape;
import ai.djl.ndarray.types.SparseFormat;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.ParallelBlock;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Embedding;
import ai.djl.training.EasyTrain;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.training.TrainingConfig;
import ai.djl.training.dataset.ArrayDataset;
import ai.djl.training.dataset.Batch;
import ai.djl.training.dataset.Sampler;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.util.PairList;
import io.muster.testing.LocalRanks;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.LongStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Generated jobs on 2 and 3 ranks, against DJL's own trainer on the whole batches. */
class GeneratedParityTest {
  /**
   * Looks up a vector for the largest feature, and adds it. Most rows have no gradient in a batch.
   */
  private static final class Lookup extends AbstractBlock {
    private final Parameter table =
        addParameter(
            Parameter.builder()
                .setName("table")
                .setType(Parameter.Type.WEIGHT)
                .optShape(new Shape(TestModels.FEATURES, TestModels.FEATURES))
                .build());

    @Override
    protected NDList forwardInternal(
        ParameterStore store, NDList inputs, boolean training, PairList<String, Object> params) {
      NDArray rows = inputs.head();
      NDArray weight = store.getValue(table, rows.getDevice(), training);
      return new NDList(
          rows.add(Embedding.embedding(rows.argMax(1), weight, SparseFormat.DENSE).head()));
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputs) {
      return inputs;
    }
  }

  private enum Layer {
    PLAIN,
    FROZEN,
    SHARED,
    UNUSED,
    EMBEDDING
  }

  private enum Clipping {
    NONE,
    BUILT_IN,
    IN_OPTIMIZER
  }

  /**
   * @param layers empty for the TorchScript model with tied weights
   */
  private record Job(
      List<Layer> layers,
      String optimizer,
      Clipping clipping,
      int batchesPerStep,
      int ranks,
      int batchSize,
      int samples) {
    static Job generate(long seed) {
      Random random = new Random(new SplittableRandom(seed).nextLong());
      return new Job(
          random
              .ints(random.nextInt(4), 0, Layer.values().length)
              .mapToObj(i -> Layer.values()[i])
              .toList(),
          List.of("sgd", "adam", "adamw").get(random.nextInt(3)),
          Clipping.values()[random.nextInt(3)],
          1 + random.nextInt(3),
          2 + random.nextInt(2),
          1 + random.nextInt(6),
          30 + random.nextInt(30));
    }

    Model model() throws Exception {
      if (layers.isEmpty()) {
        return TestModels.script("tied");
      }
      List<Block> blocks = new ArrayList<>();
      for (Layer layer : layers) {
        Block linear = TestModels.linear(TestModels.FEATURES);
        linear.freezeParameters(layer == Layer.FROZEN);
        blocks.addAll(
            switch (layer) {
              case PLAIN, FROZEN -> List.of(linear, Activation.tanhBlock());
              case SHARED -> List.of(linear, Activation.tanhBlock(), linear);
              case UNUSED ->
                  List.of(new ParallelBlock(List::getFirst, List.of(linear, TestModels.linear(5))));
              case EMBEDDING -> List.of(new Lookup());
            });
      }
      blocks.add(TestModels.linear(TestModels.CLASSES));
      return TestModels.model(blocks.toArray(Block[]::new));
    }

    /** Trains for two epochs. An accumulation goes on from one into the next. */
    float[] train(Trainer trainer, Sampler sampler) throws Exception {
      try (Model model = trainer.getModel();
          trainer) {
        trainer.initialize(TestModels.INPUT);
        ArrayDataset data = TestModels.samples(model, samples, sampler);
        int batches = 0;
        for (int epoch = 0; epoch < 2; epoch++) {
          for (Batch batch : trainer.iterateDataset(data)) {
            EasyTrain.trainBatch(trainer, batch);
            batches =
                trainer instanceof ElasticTrainer elastic
                    ? elastic.getBatchesSinceStep()
                    : batches + 1;
            if (batches == batchesPerStep) {
              trainer.step();
              batches = 0;
            }
            batch.close();
          }
        }
        return TestModels.weights(model);
      }
    }
  }

  private static final float MAX_NORM = 0.3f;

  /** Run more with {@code -Dmuster.seeds=N}. */
  static LongStream seeds() {
    return LongStream.range(0, Long.getLong("muster.seeds", 40));
  }

  private static TrainingConfig config(Job job, Model model, boolean clips) {
    Optimizer plain = TestModels.optimizer(job.optimizer);
    return TestModels.config(job.optimizer, 0)
        .optOptimizer(clips ? new ClippingOptimizer(plain, model, MAX_NORM) : plain);
  }

  @ParameterizedTest
  @MethodSource("seeds")
  void ranksGiveWhatOneProcessGives(long seed) throws Exception {
    Job job = Job.generate(seed);
    Model one = job.model();
    float[] alone;
    try {
      alone =
          job.train(
              one.newTrainer(config(job, one, job.clipping != Clipping.NONE)),
              TestModels.plain(job.ranks * job.batchSize));
    } catch (IllegalStateException e) {
      // DJL adds up all gradients to see whether there are any, and now and then they cancel.
      assumeFalse(e.getMessage().contains("all zeros"), "DJL alone cannot train this job");
      throw e;
    }
    List<float[]> results = new CopyOnWriteArrayList<>();
    LocalRanks.threads(
        job.ranks,
        group -> {
          Model model = job.model();
          ElasticTrainer trainer =
              new ElasticTrainer(
                  group, model, config(job, model, job.clipping == Clipping.IN_OPTIMIZER));
          results.add(
              job.train(
                  job.clipping == Clipping.BUILT_IN ? trainer.clipGradientNorm(MAX_NORM) : trainer,
                  ElasticSampler.inOrder(job.batchSize)));
        });
    assertThat(results)
        .as("seed %d: %s", seed, job)
        .allSatisfy(
            each ->
                assertThat(each)
                    .isEqualTo(results.getFirst())
                    .containsExactly(alone, within(2e-4f)));
  }
}
