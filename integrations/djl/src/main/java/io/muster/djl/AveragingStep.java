package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Parameter;
import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.util.List;
import java.util.stream.Stream;

/**
 * One training step: a single all-reduce that averages the gradients and the running statistics,
 * and then the optimizer's update.
 *
 * <p>The average is weighted by each rank's number of samples. A rank scales a copy of what it
 * sends by its weight over the mean weight, and the result is corrected for ranks that failed to
 * contribute. With equal batches both factors are one, and only the all-reduce touches the
 * gradients.
 */
final class AveragingStep {
  private final ProcessGroup group;
  private final StepReports reports;
  private final GradientCompression compression;
  private final double meanSamples;

  /** This rank's samples over {@link #meanSamples}. */
  private final double ownFactor;

  AveragingStep(ProcessGroup group, StepReports reports, GradientCompression compression) {
    this.group = group;
    this.reports = reports;
    this.compression = compression;
    meanSamples = (double) reports.samplesOf(reports.byRank.keySet()) / reports.byRank.size();
    long own = reports.of(group.rank()).samples();
    ownFactor = own == 0 ? 0 : own / meanSamples;
  }

  /** Takes the step. If the all-reduce throws, the state is unchanged. */
  void step(TrainingState state) {
    try (NDManager scope = state.newScope()) {
      List<Parameter> trained =
          state.parameters.stream().filter(Parameter::requiresGradient).toList();
      List<HostArray> gradients =
          trained.stream().map(each -> gradientOf(each.getArray(), scope)).toList();
      List<HostArray> statistics =
          state.statistics().map(each -> statisticOf(each, scope)).toList();
      List<Tensor> tensors =
          Stream.concat(
                  gradients.stream().map(each -> compress(each.tensor(), scope)),
                  statistics.stream().map(HostArray::tensor))
              .toList();

      List<Integer> contributors = group.allReduceAll(tensors, ReduceOp.AVG).contributors();
      long samples = reports.samplesOf(contributors);
      if (samples == 0) {
        return;
      }
      double correction = meanSamples / ((double) samples / contributors.size());
      for (int i = 0; i < trained.size(); i++) {
        NDArray weight = trained.get(i).getArray();
        if (tensors.get(i).dtype() != gradients.get(i).tensor().dtype()) {
          Bfloat16.widen(tensors.get(i), gradients.get(i).tensor());
        }
        NDArray mean = scale(gradients.get(i).array(), correction);
        state.optimizer.update(
            trained.get(i).getId(), weight, mean.toDevice(weight.getDevice(), false));
      }
      for (HostArray statistic : statistics) {
        scale(statistic.array(), correction);
        statistic.writeBack();
      }
      state.steps++;
    }
  }

  /**
   * Returns a parameter's weighted gradient in host memory. It is copied only if it must be scaled
   * or converted.
   */
  private HostArray gradientOf(NDArray weight, NDManager scope) {
    // DJL makes a new array of zeros as the gradient of an unused parameter, so the scope must own
    // it.
    NDArray gradient =
        ownFactor == 0
            ? scope.zeros(weight.getShape(), weight.getDataType())
            : weight.getGradient();
    gradient.attach(scope);
    gradient = gradient.isSparse() ? gradient.toDense() : gradient;
    gradient = ownFactor == 0 || ownFactor == 1 ? gradient : gradient.mul(ownFactor);
    return HostArray.of(gradient.toType(weight.getDataType(), false), scope);
  }

  private Tensor compress(Tensor gradient, NDManager scope) {
    return compression == GradientCompression.BFLOAT16 && gradient.dtype() == DType.FLOAT32
        ? Bfloat16.narrow(gradient, scope)
        : gradient;
  }

  private HostArray statisticOf(NDArray statistic, NDManager scope) {
    HostArray host =
        ownFactor == 1 ? HostArray.of(statistic, scope) : HostArray.copyOf(statistic, scope);
    scale(host.array(), ownFactor);
    return host;
  }

  private static NDArray scale(NDArray array, double factor) {
    return factor == 1 ? array : array.muli(factor);
  }
}
