package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.training.evaluator.Evaluator;
import ai.djl.training.listener.EvaluatorTrainingListener;
import ai.djl.training.loss.Loss;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;

/**
 * Wraps an evaluator so that it reports the mean over all ranks, weighted by their samples. The
 * other ranks' values are those of the last {@link StepReports}. It extends {@link Loss} so that it
 * can wrap the loss function too.
 */
final class GlobalEvaluator extends Loss {
  /**
   * The accumulators that are averaged over ranks. The one for the last batch stays local, because
   * it is read before the other ranks have reported theirs.
   */
  private static final List<String> SHARED_KEYS =
      List.of(
          EvaluatorTrainingListener.TRAIN_EPOCH,
          EvaluatorTrainingListener.TRAIN_PROGRESS,
          EvaluatorTrainingListener.VALIDATE_EPOCH);

  /** One of DJL's accumulators, as a weighted sum and a weight. */
  final class Accumulator {
    private final String key;

    /** This rank's weight. */
    private long samples;

    private double othersSum;
    private double othersSamples;

    /**
     * The sum that all ranks reported. It is added in rank order, so every rank has the same bits.
     */
    private double reportedSum;

    /** Whether this rank has seen no sample since {@link #reportedSum} was computed. */
    private boolean isCurrent;

    Accumulator(String key) {
      this.key = key;
    }

    private double ownSum() {
      return samples == 0 ? 0 : (double) local.getAccumulator(key) * samples;
    }

    DoubleStream own() {
      return DoubleStream.of(ownSum(), (double) samples);
    }

    void forgetOthers() {
      othersSum = 0;
      othersSamples = 0;
      reportedSum = 0;
      isCurrent = true;
    }

    void add(double sum, double count, boolean own) {
      reportedSum += sum;
      othersSum += own ? 0 : sum;
      othersSamples += own ? 0 : count;
    }

    float mean() {
      return (float) ((isCurrent ? reportedSum : othersSum + ownSum()) / (othersSamples + samples));
    }
  }

  private final Evaluator local;
  private final Map<String, Accumulator> accumulators = new LinkedHashMap<>();

  GlobalEvaluator(Evaluator local) {
    super(local.getName());
    this.local = local;
    SHARED_KEYS.forEach(key -> accumulators.put(key, new Accumulator(key)));
  }

  Stream<Accumulator> accumulators() {
    return accumulators.values().stream();
  }

  @Override
  public NDArray evaluate(NDList labels, NDList predictions) {
    return local.evaluate(labels, predictions);
  }

  @Override
  public void addAccumulator(String key) {
    local.addAccumulator(key);
    accumulators.computeIfPresent(key, (_, _) -> new Accumulator(key));
  }

  @Override
  public void resetAccumulator(String key) {
    local.resetAccumulator(key);
    accumulators.computeIfPresent(key, (_, _) -> new Accumulator(key));
  }

  @Override
  public void updateAccumulators(String[] keys, NDList labels, NDList predictions) {
    local.updateAccumulators(keys, labels, predictions);
    long rows = rowsOf(labels.isEmpty() ? predictions : labels);
    for (String key : keys) {
      Accumulator accumulator = accumulators.get(key);
      if (accumulator != null) {
        accumulator.samples += rows;
        accumulator.isCurrent = false;
      }
    }
  }

  /** Returns the length of the first axis, which by custom counts the samples. */
  static long rowsOf(NDList batch) {
    return batch.isEmpty() || batch.head().getShape().dimension() == 0
        ? 1
        : batch.head().getShape().get(0);
  }

  @Override
  public float getAccumulator(String key) {
    Accumulator accumulator = accumulators.get(key);
    return accumulator == null ? local.getAccumulator(key) : accumulator.mean();
  }
}
