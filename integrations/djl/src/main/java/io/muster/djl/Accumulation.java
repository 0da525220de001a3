package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.nn.Parameter;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashMap;
import java.util.Map;

/**
 * The batches whose gradients this rank has added up since the last step.
 *
 * <p>One process would add the mean gradient of each whole batch. So a rank's gradient of a batch
 * must count by its <em>share</em>, which is its samples over those of all ranks. The engine adds
 * them up unweighted. While the share stays the same that needs only one factor, and when it
 * changes, the difference is kept aside.
 */
final class Accumulation {
  /**
   * What a rank tells the others.
   *
   * @param weight its samples, or the weight that the program has given
   * @param shares the sum of its shares, or NaN if only the weight is known
   * @param isAveraged whether it has had no batch since the ranks last averaged
   */
  record Summary(long batches, long weight, double shares, boolean isAveraged) {
    void encode(Encoder out) {
      out.putLong(batches)
          .putLong(weight)
          .putLong(Double.doubleToLongBits(shares))
          .putBoolean(isAveraged);
    }

    static Summary decode(Decoder in) {
      return new Summary(
          in.getLong(), in.getLong(), Double.longBitsToDouble(in.getLong()), in.getBoolean());
    }
  }

  private final ModelParameters parameters;

  /** What to add to the last share times the engine's gradient. */
  private final Map<Parameter, NDArray> remainders = new HashMap<>();

  private long batches;
  private long weight;
  private double shares;
  private boolean isAveraged = true;

  /** The samples of the last batch, until its backward pass. */
  private long samplesBeforeBackward;

  // The last share, as a fraction.
  private long ownSamples;
  private long allSamples = 1;

  Accumulation(ModelParameters parameters) {
    this.parameters = parameters;
  }

  Summary summary() {
    return new Summary(batches, weight, shares, isAveraged);
  }

  /** Returns whether all ranks hold the same gradients, which no step has used yet. */
  boolean isShared() {
    return isAveraged && batches > 0 && !Double.isNaN(shares);
  }

  /**
   * Counts a batch, before its backward pass.
   *
   * @param all the samples of all ranks, or zero if that is not known
   */
  void add(long own, long all) {
    if (all == 0) {
      shares = Double.NaN;
    } else if (!Double.isNaN(shares)) {
      if (shares > 0 && own * allSamples != ownSamples * all) {
        keepRemainders((double) ownSamples / allSamples - (double) own / all);
      }
      ownSamples = own;
      allSamples = all;
      shares += (double) own / all;
    }
    samplesBeforeBackward = own;
    batches++;
    weight += own;
    isAveraged = false;
  }

  void onBackward() {
    samplesBeforeBackward = 0;
  }

  /**
   * Forgets the batches whose gradients the program has zeroed. The last stays if its backward pass
   * is yet to come.
   */
  void onZeroed() {
    long all = Double.isNaN(shares) ? 0 : allSamples;
    long own = samplesBeforeBackward;
    clear();
    if (own > 0) {
      add(own, all);
    }
  }

  private void keepRemainders(double factor) {
    try (NDManager scope = parameters.newScope()) {
      for (Parameter parameter : parameters.trained()) {
        NDArray part = ModelParameters.gradientOf(parameter, scope).mul(factor);
        remainders.merge(parameter, part, NDArray::addi).attach(parameters.manager);
      }
    }
  }

  /** Makes the gradients count by this weight alone. */
  void setWeight(long weight) {
    this.weight = weight;
    shares = Double.NaN;
  }

  /**
   * Returns the gradient weighted by shares, times {@code ranks}. With equal batches, that is the
   * gradient itself.
   */
  NDArray weighByShares(Parameter parameter, NDArray gradient, int ranks) {
    NDArray weighted =
        AveragingStep.times(gradient, shares == 0 ? 0 : (double) (ownSamples * ranks) / allSamples);
    NDArray remainder = remainders.get(parameter);
    if (remainder == null) {
      return weighted;
    }
    try (NDArray scaled = remainder.mul(ranks)) {
      return weighted.add(scaled);
    }
  }

  /** Notes that each of these many ranks now holds the whole gradient of these batches. */
  void onShared(long allBatches, int ranks) {
    clear();
    batches = allBatches;
    weight = allBatches;
    shares = (double) allBatches / ranks;
    ownSamples = 1;
    allSamples = ranks;
  }

  /** Notes that the ranks have averaged their statistics, but not their gradients. */
  void onStatisticsAveraged(long allBatches) {
    batches = allBatches;
    shares = Double.NaN;
    isAveraged = true;
  }

  void clear() {
    remainders.values().forEach(NDArray::close);
    remainders.clear();
    samplesBeforeBackward = 0;
    batches = 0;
    weight = 0;
    shares = 0;
    isAveraged = true;
  }

  /** Drops the batches together with their gradients. */
  void discard() {
    if (batches > 0) {
      try (NDManager scope = parameters.newScope()) {
        parameters
            .trained()
            .forEach(each -> ModelParameters.gradientOf(each, scope).set(new NDIndex("..."), 0));
      }
    }
    clear();
  }
}
