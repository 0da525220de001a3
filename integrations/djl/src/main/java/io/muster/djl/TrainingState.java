package io.muster.djl;

import ai.djl.Model;
import ai.djl.nn.Parameter;
import ai.djl.training.optimizer.Optimizer;
import io.muster.core.Tensor;
import io.muster.state.internal.Registered;
import io.muster.state.internal.TensorBytes;
import io.muster.state.internal.TensorSpec;
import io.muster.state.internal.Variable;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntSupplier;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What all ranks hold alike, as variables under the names that a checkpoint gives them. */
final class TrainingState {
  static final String REGISTERED = "user/";
  private static final String GRADIENTS = "gradient/";
  private static final String BATCHES = "trainer/batches";

  final ModelParameters parameters;
  final Accumulation accumulation;
  private final OptimizerState optimizer;
  private final Registered registered;
  private final IntSupplier members;
  EpochPosition position = EpochPosition.startOf(0);

  /** Whether the state that was last taken had gradients. */
  private boolean hasTakenGradients;

  TrainingState(Model model, Optimizer optimizer, Registered registered, IntSupplier members) {
    parameters = new ModelParameters(model);
    accumulation = new Accumulation(parameters);
    Map<String, String> namesById = new LinkedHashMap<>();
    parameters.names.forEach((parameter, name) -> namesById.put(parameter.getId(), name));
    this.optimizer = new OptimizerState(optimizer, namesById, parameters.manager);
    this.registered = registered;
    this.members = members;
  }

  List<Variable> variables() {
    return concat(
        fixed(),
        optimizer.variables(),
        accumulation.isShared() ? gradients(Parameter::requiresGradient) : Stream.empty());
  }

  List<Variable> variablesToTake(List<TensorSpec> specs) {
    Map<String, TensorSpec> theirs = byName(specs);
    return concat(
        fixed(),
        optimizer.variablesToTake(theirs),
        theirs.containsKey(BATCHES)
            ? gradients(each -> theirs.containsKey(GRADIENTS + parameters.names.get(each)))
            : Stream.empty());
  }

  void onTaken(List<TensorSpec> specs) {
    Map<String, TensorSpec> theirs = byName(specs);
    optimizer.keepOnly(theirs);
    hasTakenGradients = theirs.containsKey(BATCHES);
  }

  /** Drops the gradients that this rank had before it loaded a checkpoint. */
  void onLoaded() {
    if (!hasTakenGradients) {
      accumulation.discard();
    }
  }

  private static Map<String, TensorSpec> byName(List<TensorSpec> specs) {
    return specs.stream().collect(Collectors.toMap(TensorSpec::name, each -> each));
  }

  private static List<Variable> concat(
      Stream<Variable> first, Stream<Variable> second, Stream<Variable> third) {
    return Stream.concat(first, Stream.concat(second, third)).toList();
  }

  /** Statistics are not compared, because a forward pass changes them before the ranks meet. */
  private Stream<Variable> fixed() {
    Stream<Variable> model =
        parameters.names.entrySet().stream()
            .map(
                each ->
                    Variables.ofArray(
                        "model/" + each.getValue(),
                        each.getKey().getArray(),
                        !ModelParameters.isStatistic(each.getKey())));
    long[] place = position.toArray();
    Variable placeVariable =
        Variables.ofCopy(
            "trainer/position", Tensor.of(place), true, () -> position = EpochPosition.of(place));
    return concat(model, Stream.of(trainedFlags(), placeVariable), registered.variables().stream())
        .stream();
  }

  private Variable trainedFlags() {
    List<Parameter> all = List.copyOf(parameters.names.keySet());
    byte[] flags = new byte[all.size()];
    for (int i = 0; i < flags.length; i++) {
      flags[i] = (byte) (all.get(i).requiresGradient() ? 1 : 0);
    }
    return Variables.ofCopy(
        "trainer/trained",
        Tensor.of(flags),
        true,
        () -> {
          for (int i = 0; i < flags.length; i++) {
            if (all.get(i).requiresGradient() != (flags[i] != 0)) {
              all.get(i).freeze(flags[i] == 0);
            }
          }
          parameters.makeGradients();
        });
  }

  /** Returns the gradients of an accumulation that an epoch's end has interrupted. */
  private Stream<Variable> gradients(Predicate<Parameter> which) {
    long[] batches = {accumulation.summary().batches()};
    return Stream.concat(
        parameters.names.keySet().stream().filter(which).map(this::gradientOf),
        Stream.of(
            Variables.ofCopy(
                BATCHES,
                Tensor.of(batches),
                false,
                () -> accumulation.onShared(batches[0], members.getAsInt()))));
  }

  private Variable gradientOf(Parameter parameter) {
    return Variables.ofArray(
        Variables.specOf(GRADIENTS + parameters.names.get(parameter), parameter.getArray()),
        false,
        parameters.manager,
        scope -> ModelParameters.gradientOf(parameter, scope));
  }

  /**
   * Returns a fingerprint of what the program itself may change: what it has registered, and the
   * weights, which it may clip or prune.
   */
  long programsPart() {
    return TensorBytes.digestOfCompared(fixed().toList());
  }

  String digest(long steps) {
    MessageDigest digest;
    try {
      digest = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new AssertionError("Every Java has SHA-256.", e);
    }
    digest.update(ByteBuffer.allocate(Long.BYTES).putLong(steps).flip());
    Stream.concat(fixed(), optimizer.variables().filter(Variable::isCompared))
        .forEach(each -> TensorBytes.feed(each, digest::update));
    return HexFormat.of().formatHex(digest.digest());
  }
}
