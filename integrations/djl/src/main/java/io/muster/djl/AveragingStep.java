package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Parameter;
import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.function.ToDoubleFunction;

/**
 * One all-reduce that replaces the gradients and the running statistics by their weighted averages,
 * in place.
 *
 * <p>A rank scales a copy of what it sends by its weight over the mean weight, and the result is
 * corrected for ranks that failed to contribute. With equal batches both factors are one, and only
 * the all-reduce touches the arrays. If it throws, they are unchanged.
 */
final class AveragingStep {
  /** An array, and the weighted form in which it travels. */
  private record Item(NDArray target, HostArray host, Tensor sent, boolean isGradient) {}

  private final ProcessGroup group;
  private final StepReports reports;
  private final GradientCompression compression;
  private final NDManager scope;
  private final List<Item> items = new ArrayList<>();
  private final int ranks;

  /** This rank's weight over the mean weight. */
  private final double ownFactor;

  AveragingStep(
      ProcessGroup group, StepReports reports, GradientCompression compression, NDManager scope) {
    this.group = group;
    this.reports = reports;
    this.compression = compression;
    this.scope = scope;
    ranks = reports.byRank.size();
    long own = reports.of(group.rank()).accumulated().weight();
    ownFactor = own == 0 ? 0 : (double) own * ranks / weightOf(reports.byRank.keySet());
  }

  /** Returns false if no contributor has had a sample, so that there is no average. */
  boolean run(TrainingState state, Map<Parameter, NDArray> gradients) {
    gradients.forEach(
        (parameter, gradient) -> {
          if (!state.parameters.isAlias(parameter)) {
            add(
                gradient,
                reports.allKnowShares()
                    ? state.accumulation.weighByShares(parameter, gradient, ranks)
                    : times(gradient, ownFactor),
                true);
          }
        });
    for (Parameter parameter : state.parameters.names.keySet()) {
      if (ModelParameters.isStatistic(parameter)) {
        NDArray statistic = parameter.getArray().stopGradient();
        statistic.attach(scope);
        add(statistic, times(statistic, ownFactor), false);
      }
    }

    List<Integer> contributors =
        group.allReduceAll(items.stream().map(Item::sent).toList(), ReduceOp.AVG).contributors();
    double weight = weightOf(contributors);
    if (weight == 0) {
      return false;
    }
    double lost = (double) contributors.size() / ranks;
    double byWeight = lost * weightOf(reports.byRank.keySet()) / weight;
    double byShares =
        lost * (double) reports.batches() / sum(contributors, Accumulation.Summary::shares);
    for (Item item : items) {
      finish(item, item.isGradient && reports.allKnowShares() ? byShares : byWeight);
    }
    return true;
  }

  private double weightOf(Collection<Integer> some) {
    return sum(some, summary -> (double) summary.weight());
  }

  private double sum(Collection<Integer> some, ToDoubleFunction<Accumulation.Summary> value) {
    return some.stream().map(rank -> reports.of(rank).accumulated()).mapToDouble(value).sum();
  }

  private void add(NDArray target, NDArray weighted, boolean isGradient) {
    HostArray host = HostArray.of(weighted, scope);
    boolean compresses =
        isGradient
            && compression == GradientCompression.BFLOAT16
            && host.tensor().dtype() == DType.FLOAT32;
    items.add(
        new Item(
            target,
            host,
            compresses ? Bfloat16.narrow(host.tensor(), scope) : host.tensor(),
            isGradient));
  }

  private static void finish(Item item, double correction) {
    if (item.sent.dtype() != item.host.tensor().dtype()) {
      Bfloat16.widen(item.sent, item.host.tensor());
    }
    if ((float) correction != 1) {
      item.host.array().muli(correction);
    }
    new HostArray(item.target, item.host.array(), item.host.tensor()).writeBack();
  }

  /** Returns the array itself if the factor is one, and else a new one with the same manager. */
  static NDArray times(NDArray array, double factor) {
    return factor == 1 ? array : factor == 0 ? array.zerosLike() : array.mul(factor);
  }
}
