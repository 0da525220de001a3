package io.muster.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Parameter;
import ai.djl.training.GradientCollector;
import ai.djl.util.Pair;
import io.muster.core.Tensor;
import io.muster.core.internal.Fingerprints;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SequencedMap;
import java.util.Set;
import java.util.function.Supplier;

/**
 * A model's parameters, once they have values, and the gradients that the engine keeps with them.
 */
final class ModelParameters {
  /** In the block's order. DJL's own order is by id, and ids differ between processes. */
  final SequencedMap<Parameter, String> names = new LinkedHashMap<>();

  final NDManager manager;

  /** The array that each parameter had when its gradient was made. */
  private final Map<Parameter, NDArray> withGradient = new HashMap<>();

  /**
   * The parameters that are another name for an earlier one, as tied weights in TorchScript are.
   */
  private final Set<Parameter> aliases = new HashSet<>();

  ModelParameters(Model model) {
    manager = model.getNDManager();
    Set<String> taken = new HashSet<>();
    for (Pair<String, Parameter> each : model.getBlock().getParameters()) {
      if (!each.getValue().isInitialized()) {
        throw new IllegalStateException(
            "The parameter %s has no values yet. Call trainer.initialize(inputShape) first."
                .formatted(each.getKey()));
      }
      names.putIfAbsent(
          each.getValue(),
          taken.add(each.getKey()) ? each.getKey() : each.getKey() + "#" + names.size());
    }
  }

  /** Returns a manager for arrays in host memory that are needed for a moment. */
  NDManager newScope() {
    return manager.newSubManager(Device.cpu());
  }

  List<Parameter> trained() {
    return names.keySet().stream().filter(Parameter::requiresGradient).toList();
  }

  boolean isAlias(Parameter parameter) {
    return aliases.contains(parameter);
  }

  /** Returns a fingerprint of which parameters are trained. */
  long trainable() {
    long digest = 0;
    for (Parameter parameter : names.keySet()) {
      digest = Fingerprints.mix(digest, parameter.requiresGradient() ? 1 : 0);
    }
    return digest;
  }

  /** Returns whether a forward pass changes it, as it does BatchNorm's running mean. */
  static boolean isStatistic(Parameter parameter) {
    return !parameter.requiresGradient()
        && (parameter.getType() == Parameter.Type.RUNNING_MEAN
            || parameter.getType() == Parameter.Type.RUNNING_VAR);
  }

  /** Returns the engine's own gradient, in a handle that the scope closes. */
  static NDArray gradientOf(Parameter parameter, NDManager scope) {
    NDArray gradient = parameter.getArray().getGradient();
    gradient.attach(scope);
    return gradient;
  }

  /**
   * Makes sure that every trained parameter has a dense gradient that can be written to. PyTorch
   * makes none until a backward pass reaches the parameter, so this makes a backward pass that adds
   * zero. No collector may be open.
   */
  void makeGradients() {
    makeGradients(() -> new LockingCollector(manager.getEngine()::newGradientCollector));
  }

  void makeGradients(Supplier<GradientCollector> collectors) {
    @SuppressWarnings("ReferenceEquality") // Arrays compare their values.
    List<Parameter> lacking =
        trained().stream().filter(each -> withGradient.get(each) != each.getArray()).toList();
    if (lacking.isEmpty() || !manager.getEngine().getEngineName().equals("PyTorch")) {
      return;
    }
    try (NDManager scope = newScope();
        GradientCollector collector = collectors.get()) {
      for (Parameter parameter : lacking) {
        NDArray sum = parameter.getArray().sum();
        sum.attach(scope);
        // Not mul(0): DJL puts the number in a buffer that may be collected before it is read.
        collector.backward(sum.mul(sum.zerosLike()));
        withGradient.put(parameter, parameter.getArray());
      }
      Set<Long> addresses = new HashSet<>();
      aliases.clear();
      for (Parameter parameter : trained()) {
        Tensor view = NDTensors.viewOrNull(gradientOf(parameter, scope));
        if (view != null && view.count() > 0 && !addresses.add(view.segment().address())) {
          aliases.add(parameter);
        }
      }
    }
  }
}
