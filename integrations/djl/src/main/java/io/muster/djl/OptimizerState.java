package io.muster.djl;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Parameter;
import ai.djl.training.optimizer.Optimizer;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.PrimitiveIterator;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Reads and replaces an optimizer's state, which DJL keeps in private fields: counts of updates,
 * and a map of arrays for each kind of moment. Parameters are identified by their order, because
 * their ids differ between processes.
 */
final class OptimizerState {
  private static final String MOMENTS_TYPE =
      "java.util.Map<java.lang.String, java.util.Map<ai.djl.Device, ai.djl.ndarray.NDArray>>";
  private static final long ABSENT = -1;

  private final List<Parameter> parameters;
  private final PrivateField<Integer> updates;
  private final Map<String, Integer> updatesById;
  private final List<Map<String, Map<Device, NDArray>>> moments = new ArrayList<>();

  OptimizerState(Optimizer optimizer, List<Parameter> parameters) {
    this.parameters = parameters;
    updates = new PrivateField<>(optimizer, Optimizer.class, "numUpdate");
    updatesById =
        new PrivateField<Map<String, Integer>>(optimizer, Optimizer.class, "updateCounts").get();
    for (Class<?> type = optimizer.getClass(); type != null; type = type.getSuperclass()) {
      for (String name : momentFields(type)) {
        moments.add(
            new PrivateField<Map<String, Map<Device, NDArray>>>(optimizer, type, name).get());
      }
    }
  }

  private static List<String> momentFields(Class<?> type) {
    return Stream.of(type.getDeclaredFields())
        .filter(field -> field.getGenericType().getTypeName().equals(MOMENTS_TYPE))
        .map(Field::getName)
        .sorted()
        .toList();
  }

  /**
   * Returns the counts of updates, and a flag for each moment of each parameter that says whether
   * it exists.
   */
  LongStream numbers() {
    LongStream.Builder numbers = LongStream.builder().add(updates.get());
    for (Parameter parameter : parameters) {
      Integer count = updatesById.get(parameter.getId());
      numbers.add(count == null ? ABSENT : count);
      moments.forEach(moment -> numbers.add(moment.containsKey(parameter.getId()) ? 1 : ABSENT));
    }
    return numbers.build();
  }

  /** Takes another rank's {@link #numbers}, and makes room for its arrays. */
  void adopt(PrimitiveIterator.OfLong numbers) {
    updates.set((int) numbers.nextLong());
    for (Parameter parameter : parameters) {
      long count = numbers.nextLong();
      updatesById.compute(parameter.getId(), (_, _) -> count == ABSENT ? null : (int) count);
      for (Map<String, Map<Device, NDArray>> moment : moments) {
        if (numbers.nextLong() == ABSENT) {
          moment.remove(parameter.getId());
        } else {
          moment.computeIfAbsent(parameter.getId(), _ -> zerosLike(parameter.getArray()));
        }
      }
    }
  }

  private static Map<Device, NDArray> zerosLike(NDArray weight) {
    NDArray zeros = weight.zerosLike();
    // The optimizer's own arrays belong to no manager either.
    zeros.detach();
    return new ConcurrentHashMap<>(Map.of(weight.getDevice(), zeros));
  }

  Stream<NDArray> arrays() {
    return parameters.stream()
        .flatMap(parameter -> moments.stream().map(moment -> moment.get(parameter.getId())))
        .filter(Objects::nonNull)
        .flatMap(byDevice -> byDevice.values().stream());
  }
}
