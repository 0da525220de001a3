package io.muster.examples;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.state.ElasticState;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.SplittableRandom;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * Trains with Adam, whose moments are divided among the ranks as in ZeRO. Run it with {@code muster
 * run -n 4 --max-restarts 3 io.muster.examples.ZeroOptimizer [CHECKPOINT]}, and kill any rank: the
 * weights end with the same bits.
 */
public final class ZeroOptimizer {
  private static final int FEATURES = 32;
  private static final int CLASSES = 10;
  private static final int STEPS = 300;
  private static final int BATCH_PER_RANK = 32;
  private static final float LEARNING_RATE = 0.01f;
  private static final float BETA1 = 0.9f;
  private static final float BETA2 = 0.999f;

  private final ProcessGroup group;
  private final Dataset data = Dataset.clusters(4000, FEATURES, CLASSES, 1);
  private final SoftmaxModel model = new SoftmaxModel(FEATURES, CLASSES);

  /** How many of the weights each rank updates. */
  private final long[] counts;

  private final int firstWeight;
  private final float[] means;
  private final float[] variances;

  private ZeroOptimizer(ProcessGroup group) {
    this.group = group;
    IntUnaryOperator firstOf = rank -> model.weights.length * rank / group.size();
    counts =
        IntStream.range(0, group.size())
            .mapToLong(rank -> firstOf.applyAsInt(rank + 1) - firstOf.applyAsInt(rank))
            .toArray();
    firstWeight = firstOf.applyAsInt(group.rank());
    means = new float[(int) counts[group.rank()]];
    variances = new float[means.length];
  }

  public static void main(String[] args) {
    try (ProcessGroup group = ProcessGroup.connect()) {
      new ZeroOptimizer(group).train(args);
    }
  }

  private void train(String[] args) {
    ElasticState state =
        new ElasticState(group)
            .register("weights", Tensor.of(model.weights))
            .registerShard("means", Tensor.of(means))
            .registerShard("variances", Tensor.of(variances));
    if (args.length > 0) {
      state.useCheckpoint(Path.of(args[0]), 100);
    }
    if (state.run(STEPS, this::step)) {
      System.out.printf(
          "finished %d steps with weights %08x%n", state.step(), Arrays.hashCode(model.weights));
    }
  }

  private void step(long step) {
    // A step that is taken again must see the same samples.
    SplittableRandom random = new SplittableRandom(step * group.size() + group.rank());
    double loss = model.backward(data, random.ints(BATCH_PER_RANK, 0, data.size()).toArray());
    float[] gradient = new float[means.length];
    group.reduceScatter(Tensor.of(model.gradient), Tensor.of(gradient), ReduceOp.AVG, counts);

    double t = (double) step + 1;
    double rate =
        LEARNING_RATE * Math.sqrt(1 - StrictMath.pow(BETA2, t)) / (1 - StrictMath.pow(BETA1, t));
    for (int i = 0; i < gradient.length; i++) {
      means[i] = BETA1 * means[i] + (1 - BETA1) * gradient[i];
      variances[i] = BETA2 * variances[i] + (1 - BETA2) * gradient[i] * gradient[i];
      model.weights[firstWeight + i] -=
          (float) (rate * means[i] / (Math.sqrt(variances[i]) + 1e-8));
    }
    Tensor weights = Tensor.of(model.weights);
    group.allGather(weights.slice(firstWeight, means.length), weights, counts);
    if (step % 50 == 0 && group.rank() == 0) {
      System.out.printf(Locale.ROOT, "step %3d: loss %.3f%n", step, loss);
    }
  }
}
