package io.muster.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.training.optimizer.Optimizer;
import io.muster.core.Tensor;
import io.muster.djl.OptimizerFields.Cell;
import io.muster.state.internal.TensorSpec;
import io.muster.state.internal.Variable;
import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** An optimizer's state as variables. Moments exist only for the parameters that it has updated. */
record OptimizerState(Optimizer optimizer, Map<String, String> namesById, NDManager manager) {
  private List<Cell> cells() {
    return OptimizerFields.of(optimizer, namesById, manager.getDevice());
  }

  private static @Nullable Object contentOf(Cell cell) {
    return cell.value() instanceof NDArray array && array.isReleased() ? null : cell.value();
  }

  Stream<Variable> variables() {
    return cells().stream()
        .filter(cell -> contentOf(cell) != null)
        .map(cell -> variableOf(cell, null));
  }

  Stream<Variable> variablesToTake(Map<String, TensorSpec> theirs) {
    return cells().stream()
        .filter(
            cell -> cell.isOptional() ? theirs.containsKey(cell.name()) : contentOf(cell) != null)
        .map(cell -> variableOf(cell, theirs.get(cell.name())));
  }

  void keepOnly(Map<String, TensorSpec> theirs) {
    cells().stream()
        .filter(
            cell -> cell.isOptional() && cell.value() != null && !theirs.containsKey(cell.name()))
        .forEach(cell -> cell.setter().accept(null));
  }

  /** An empty cell is filled when it is written, with an array like the other's. */
  private Variable variableOf(Cell cell, @Nullable TensorSpec theirs) {
    Object content = contentOf(cell);
    if (content instanceof NDArray array) {
      return Variables.ofArray(
          Variables.specOf(cell.name(), array), cell.isCompared(), manager, _ -> array);
    } else if (cell.type() == NDArray.class) {
      TensorSpec spec = Objects.requireNonNull(theirs);
      return Variables.ofArray(spec, cell.isCompared(), manager, _ -> fill(cell, spec));
    } else if (cell.type().isArray()) {
      Object array =
          content != null
              ? content
              : Array.newInstance(
                  cell.type().componentType(), lengthOf(Objects.requireNonNull(theirs)));
      return Variables.ofCopy(
          cell.name(), tensorOf(array), cell.isCompared(), () -> set(cell, array));
    }
    Class<?> primitive = MethodType.methodType(cell.type()).unwrap().returnType();
    if (primitive == boolean.class) {
      byte[] flag = {(byte) (Objects.equals(content, true) ? 1 : 0)};
      return Variables.ofCopy(
          cell.name(), Tensor.of(flag), cell.isCompared(), () -> set(cell, flag[0] != 0));
    }
    Object one = Array.newInstance(primitive, 1);
    if (content != null) {
      Array.set(one, 0, content);
    }
    return Variables.ofCopy(
        cell.name(), tensorOf(one), cell.isCompared(), () -> set(cell, Array.get(one, 0)));
  }

  private static int lengthOf(TensorSpec spec) {
    return Math.toIntExact(new Shape(spec.extents()).size());
  }

  /**
   * Leaves a cell alone that has the value already, because it may be in a map that cannot change.
   */
  private static void set(Cell cell, Object value) {
    if (!value.equals(cell.value())) {
      cell.setter().accept(value);
    }
  }

  private static Tensor tensorOf(Object array) {
    return switch (array) {
      case int[] ints -> Tensor.of(ints);
      case long[] longs -> Tensor.of(longs);
      case float[] floats -> Tensor.of(floats);
      default -> Tensor.of((double[]) array);
    };
  }

  private NDArray fill(Cell cell, TensorSpec spec) {
    NDArray zeros =
        manager.zeros(new Shape(spec.extents()), NDTensors.dataTypeOf(spec.dtype(), manager));
    zeros.detach(); // The optimizer's own arrays belong to no manager either.
    cell.setter().accept(zeros);
    return zeros;
  }
}
