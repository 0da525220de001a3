package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.types.DataType;
import ai.djl.nn.Parameter;
import ai.djl.training.optimizer.Optimizer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * What every rank does with the averaged gradients: it runs the program's hooks, clips, and calls
 * the optimizer.
 */
final class WeightUpdate {
  /** Keeps the divisor from zero. It is PyTorch's value. */
  private static final double NORM_EPSILON = 1e-6;

  final Optimizer optimizer;
  private final List<Consumer<Map<String, NDArray>>> hooks = new ArrayList<>();
  private double maxNorm = Double.POSITIVE_INFINITY;

  WeightUpdate(Optimizer optimizer) {
    this.optimizer = optimizer;
  }

  void addHook(Consumer<Map<String, NDArray>> hook) {
    hooks.add(hook);
  }

  void clipTo(double norm) {
    if (!(norm > 0)) {
      throw new IllegalArgumentException("The largest norm is " + norm + ". Give more than 0.");
    }
    maxNorm = norm;
  }

  void apply(ModelParameters parameters, Map<Parameter, NDArray> gradients, boolean isFirst) {
    Map<String, NDArray> distinct = new LinkedHashMap<>();
    gradients.forEach(
        (parameter, gradient) -> {
          if (!parameters.isAlias(parameter)) {
            distinct.put(parameters.names.get(parameter), gradient);
          }
        });
    if (isFirst && distinct.values().stream().allMatch(each -> each.none().getBoolean())) {
      throw new IllegalStateException(
          "The gradients are zero on all ranks. Call backward on the loss before step, and leave"
              + " some parameter unfrozen.");
    }
    hooks.forEach(hook -> hook.accept(Collections.unmodifiableMap(distinct)));
    if (Double.isFinite(maxNorm)) {
      double squares = distinct.values().stream().mapToDouble(WeightUpdate::squaredNorm).sum();
      double factor = maxNorm / (Math.sqrt(squares) + NORM_EPSILON);
      if (factor < 1) {
        distinct.values().forEach(gradient -> gradient.muli(factor));
      }
    }
    // DJL gives an optimizer a copy, which it may change. Its own optimizers make another, so they
    // need none.
    boolean copies = optimizer.getClass().getPackage() != Optimizer.class.getPackage();
    gradients.forEach(
        (parameter, gradient) -> {
          try (NDArray copy = copies ? gradient.duplicate() : null) {
            optimizer.update(
                parameter.getId(), parameter.getArray(), copy != null ? copy : gradient);
          }
        });
  }

  private static double squaredNorm(NDArray gradient) {
    double norm =
        gradient.isEmpty() ? 0 : gradient.norm().toType(DataType.FLOAT64, false).getDouble();
    return norm * norm;
  }

  @Override
  public String toString() {
    return "the optimizer %s, %d hooks, a largest norm of %s"
        .formatted(optimizer.getClass().getName(), hooks.size(), maxNorm);
  }
}
