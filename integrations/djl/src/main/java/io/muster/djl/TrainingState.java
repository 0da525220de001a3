package io.muster.djl;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Parameter;
import ai.djl.nn.ParameterList;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.util.Pair;
import io.muster.ProcessGroup;
import io.muster.core.Tensor;
import io.muster.core.internal.Fingerprints;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.PrimitiveIterator;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** What all ranks hold alike: the parameters, the optimizer's state and the count of steps. */
final class TrainingState {
  /**
   * The parameters in the block's order. DJL's own order is by id, and ids differ between
   * processes.
   */
  final List<Parameter> parameters;

  final Optimizer optimizer;

  /** A fingerprint of the parameters' names, types and shapes, and of the kind of optimizer. */
  final long layout;

  private final NDManager manager;
  private final OptimizerState moments;
  long steps;

  TrainingState(Model model, Optimizer optimizer) {
    this.optimizer = optimizer;
    manager = model.getNDManager();
    ParameterList named = model.getBlock().getParameters();
    long digest = optimizer.getClass().getName().hashCode();
    for (Pair<String, Parameter> each : named) {
      if (!each.getValue().isInitialized()) {
        throw new IllegalStateException(
            "The parameter %s has no values yet. Call trainer.initialize(inputShape) first."
                .formatted(each.getKey()));
      }
      NDArray array = each.getValue().getArray();
      String description = each.getKey() + array.getDataType() + array.getShape();
      digest = Fingerprints.mix(digest, description.hashCode());
    }
    layout = digest;
    parameters = named.values().stream().distinct().toList();
    moments = new OptimizerState(optimizer, parameters);
  }

  /** Returns a manager for arrays in host memory that are needed for a moment. */
  NDManager newScope() {
    return manager.newSubManager(Device.cpu());
  }

  /** Returns a fingerprint of which parameters are trained. */
  long trainable() {
    long digest = 0;
    for (Parameter parameter : parameters) {
      digest = Fingerprints.mix(digest, parameter.requiresGradient() ? 1 : 0);
    }
    return digest;
  }

  /** Returns the arrays that a forward pass changes, as BatchNorm's does. */
  Stream<NDArray> statistics() {
    return parameters.stream()
        .filter(each -> !each.requiresGradient())
        .filter(
            each ->
                each.getType() == Parameter.Type.RUNNING_MEAN
                    || each.getType() == Parameter.Type.RUNNING_VAR)
        .map(Parameter::getArray);
  }

  private List<NDArray> arrays() {
    return Stream.concat(parameters.stream().map(Parameter::getArray), moments.arrays()).toList();
  }

  /** Returns all of the state but its arrays. The length depends only on the layout. */
  private long[] numbers() {
    LongStream trained = parameters.stream().mapToLong(each -> each.requiresGradient() ? 1 : 0);
    return Stream.of(LongStream.of(steps), trained, moments.numbers())
        .flatMapToLong(part -> part)
        .toArray();
  }

  /**
   * Gives every member the root's state. If it throws, a member that had that state already still
   * has it.
   */
  void broadcast(ProcessGroup group, int root) {
    long[] numbers = numbers();
    group.broadcast(Tensor.of(numbers), root);
    PrimitiveIterator.OfLong next = LongStream.of(numbers).iterator();
    steps = next.nextLong();
    for (Parameter parameter : parameters) {
      boolean trained = next.nextLong() == 1;
      if (parameter.requiresGradient() != trained) {
        parameter.freeze(!trained);
      }
    }
    moments.adopt(next);
    for (NDArray array : arrays()) {
      try (NDManager scope = newScope()) {
        HostArray host = HostArray.of(array, scope);
        group.broadcast(host.tensor(), root);
        host.writeBack();
      }
    }
  }

  /** Returns a SHA-256 of the whole state. */
  String digest() {
    MessageDigest digest;
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("Every Java has SHA-256.", e);
    }
    digest.update(Arrays.toString(numbers()).getBytes(StandardCharsets.US_ASCII));
    arrays().stream()
        .filter(array -> !array.isEmpty())
        .forEach(array -> digest.update(array.toByteBuffer()));
    return HexFormat.of().formatHex(digest.digest());
  }

  @Override
  public String toString() {
    return "%d parameters of %d values, and %s"
        .formatted(
            parameters.size(),
            parameters.stream().mapToLong(each -> each.getArray().size()).sum(),
            optimizer.getClass().getSimpleName());
  }
}
