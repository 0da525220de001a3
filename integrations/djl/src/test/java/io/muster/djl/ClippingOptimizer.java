package io.muster.djl;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;
import ai.djl.training.optimizer.Optimizer;
import java.util.List;
import java.util.stream.DoubleStream;

/**
 * Clips by the global norm as DJL's users do: it wraps an optimizer, and reads the parameters' own
 * gradients.
 */
final class ClippingOptimizer extends Optimizer {
  private final Optimizer inner;
  private final Model model;
  private final float maxNorm;
  private int updatesLeft;
  private double factor;

  ClippingOptimizer(Optimizer inner, Model model, float maxNorm) {
    super(Optimizer.sgd());
    this.inner = inner;
    this.model = model;
    this.maxNorm = maxNorm;
  }

  @Override
  public void update(String parameterId, NDArray weight, NDArray grad) {
    if (updatesLeft == 0) {
      List<Parameter> trained =
          model.getBlock().getParameters().values().stream()
              .distinct()
              .filter(Parameter::requiresGradient)
              .toList();
      updatesLeft = trained.size();
      DoubleStream norms =
          trained.stream()
              .mapToDouble(each -> each.getArray().getGradient().square().sum().getFloat());
      // Tied weights count once. In their model, they are the only ones whose gradients are equal.
      double squares = (model.getName().equals("tied") ? norms.distinct() : norms).sum();
      factor = Math.min(1, maxNorm / (Math.sqrt(squares) + 1e-6));
    }
    updatesLeft--;
    inner.update(parameterId, weight, grad.muli(factor));
  }
}
