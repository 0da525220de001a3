package io.muster.djl;

import static java.util.Objects.requireNonNull;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.ParameterTracker;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Finds an optimizer's state, which DJL keeps in private fields. It follows the optimizers and
 * trackers that one holds, and no other objects. Parameters go by their names, because their ids
 * differ between processes.
 */
final class OptimizerFields {
  /**
   * A place that holds a number or an array.
   *
   * @param value null while it is empty
   * @param isOptional whether it can be filled and emptied
   * @param isCompared false for fields of the program's own classes, which may hold anything
   */
  record Cell(
      String name,
      Class<?> type,
      @Nullable Object value,
      Consumer<@Nullable Object> setter,
      boolean isOptional,
      boolean isCompared) {}

  private static final String MOMENTS_TYPE = "java.util.Map<ai.djl.Device, ai.djl.ndarray.NDArray>";

  /** Every other number in DJL's own classes is a setting. */
  private static final Set<String> DJL_COUNTS = Set.of("numUpdate", "updateCounts", "stepIndex");

  private static final Set<Class<?>> VALUE_TYPES =
      Set.of(
          NDArray.class,
          boolean.class,
          int.class,
          long.class,
          float.class,
          double.class,
          Boolean.class,
          Integer.class,
          Long.class,
          Float.class,
          Double.class);

  private static final Set<Class<?>> ARRAY_TYPES =
      Set.of(int[].class, long[].class, float[].class, double[].class);

  private final Map<String, String> namesById;
  private final Device device;
  private final Set<Object> visited = Collections.newSetFromMap(new IdentityHashMap<>());
  private final List<Cell> cells = new ArrayList<>();

  private OptimizerFields(Map<String, String> namesById, Device device) {
    this.namesById = namesById;
    this.device = device;
  }

  /** Returns the cells in an order that is the same in every process. */
  static List<Cell> of(Optimizer optimizer, Map<String, String> namesById, Device device) {
    OptimizerFields fields = new OptimizerFields(namesById, device);
    fields.visit("optimizer", optimizer);
    return fields.cells;
  }

  private static boolean isDjls(Class<?> type) {
    return type.getName().startsWith("ai.djl.training.");
  }

  private void visit(String path, @Nullable Object holder) {
    switch (holder) {
      case Optimizer optimizer -> visitFields(path, optimizer);
      case ParameterTracker tracker -> visitFields(path, tracker);
      case Object[] array -> visit(path, Arrays.asList(array));
      case List<?> list when visited.add(list) -> {
        int index = 0;
        for (Object element : list) {
          visit(path + "/" + index++, element);
        }
      }
      case Map<?, ?> map when visited.add(map) -> {
        Map<String, Object> byName = new TreeMap<>();
        map.forEach(
            (key, value) -> {
              if (key instanceof String text
                  && (value instanceof Optimizer || value instanceof ParameterTracker)) {
                byName.put(namesById.getOrDefault(text, text), value);
              }
            });
        byName.forEach((name, value) -> visit(path + "/" + name, value));
      }
      case null, default -> {}
    }
  }

  private void visitFields(String path, Object owner) {
    if (!visited.add(owner)) {
      return;
    }
    List<Class<?>> types =
        Stream.<Class<?>>iterate(
                owner.getClass(), type -> type != Object.class, Class::getSuperclass)
            .toList();
    // The name of a program's own class may change from one build to the next.
    String kind =
        types.stream()
            .filter(OptimizerFields::isDjls)
            .findFirst()
            .map(type -> "/" + type.getSimpleName())
            .orElse("");
    for (Class<?> type : types) {
      for (Field field :
          Stream.of(type.getDeclaredFields())
              .sorted(Comparator.comparing(Field::getName))
              .toList()) {
        if (!Modifier.isStatic(field.getModifiers())
            && (isDjls(type) || field.trySetAccessible())) {
          visitField(path + kind + (isDjls(type) ? "/" : "/own.") + field.getName(), owner, field);
        }
      }
    }
  }

  private void visitField(String path, Object owner, Field field) {
    PrivateField<@Nullable Object> access = new PrivateField<>(owner, field);
    Object value = access.get();
    boolean isDjls = isDjls(field.getDeclaringClass());
    boolean isFinal = Modifier.isFinal(field.getModifiers());
    if (value instanceof Map<?, ?> map
        && field.getGenericType() instanceof ParameterizedType generic
        && generic.getActualTypeArguments().length == 2
        && generic.getActualTypeArguments()[0] == String.class) {
      Type values = generic.getActualTypeArguments()[1];
      if (values.getTypeName().equals(MOMENTS_TYPE)) {
        addEntries(
            path,
            map,
            NDArray.class,
            true,
            byDevice -> ((Map<?, ?>) byDevice).get(device),
            array -> new ConcurrentHashMap<>(Map.of(device, array)));
      } else if (values instanceof Class<?> type
          && VALUE_TYPES.contains(type)
          && (!isDjls || DJL_COUNTS.contains(field.getName()))) {
        addEntries(path, map, type, isDjls, each -> each, each -> each);
      } else {
        visit(path, map);
      }
    } else if (isDjls && !DJL_COUNTS.contains(field.getName())) {
      visit(path, value);
    } else if (VALUE_TYPES.contains(field.getType()) && (!isFinal || value instanceof NDArray)) {
      cells.add(
          new Cell(
              path,
              field.getType(),
              value,
              access::set,
              !isFinal && !field.getType().isPrimitive(),
              isDjls));
    } else if (ARRAY_TYPES.contains(field.getType()) && (!isFinal || value != null)) {
      cells.add(new Cell(path, field.getType(), value, access::set, !isFinal, false));
    } else if (value instanceof AtomicInteger count) {
      cells.add(
          new Cell(
              path,
              int.class,
              count.get(),
              next -> count.set((Integer) requireNonNull(next)),
              false,
              false));
    } else if (value instanceof AtomicLong count) {
      cells.add(
          new Cell(
              path,
              long.class,
              count.get(),
              next -> count.set((Long) requireNonNull(next)),
              false,
              false));
    } else {
      visit(path, value);
    }
  }

  /** Adds a cell for each parameter, in a map whose keys are the parameters' ids. */
  private void addEntries(
      String path,
      Map<?, ?> byId,
      Class<?> type,
      boolean isCompared,
      Function<Object, @Nullable Object> unwrap,
      Function<Object, Object> wrap) {
    @SuppressWarnings("unchecked") // The field's type has been checked.
    Map<String, Object> map = (Map<String, Object>) byId;
    namesById.forEach(
        (id, name) -> {
          Object entry = map.get(id);
          Consumer<@Nullable Object> setter =
              next -> map.compute(id, (_, _) -> next == null ? null : wrap.apply(next));
          cells.add(
              new Cell(
                  path + "/" + name,
                  type,
                  entry == null ? null : unwrap.apply(entry),
                  setter,
                  true,
                  isCompared));
        });
  }
}
