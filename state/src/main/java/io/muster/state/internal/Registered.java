package io.muster.state.internal;

import io.muster.core.Tensor;
import io.muster.core.internal.Nulls;
import io.muster.core.memory.Tensors;
import io.muster.formats.safetensors.TensorInfo;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The tensors that a program has registered under names of its own. */
public final class Registered {
  private final Map<String, Variable> byName = new LinkedHashMap<>();
  private boolean sealed;

  public void add(String name, Tensor tensor) {
    Tensors.writable(tensor);
    add(Variable.of(Nulls.refuse("name", name), tensor));
  }

  public void add(Variable variable) {
    String name = variable.spec().name();
    checkOpen("register \"" + name + "\"");
    if (name.isEmpty()
        || name.length() > 1000
        || name.equals(TensorInfo.METADATA)
        || byName.putIfAbsent(name, variable) != null) {
      throw new IllegalArgumentException(
          "Cannot register \"%.80s\". Give each tensor a name of its own, of 1 to 1,000 characters."
              .formatted(name));
    }
  }

  /** Throws if the state is in use, and so can no longer be set up. */
  public void checkOpen(String action) {
    if (sealed) {
      throw new IllegalStateException(
          "Cannot "
              + action
              + " once the state is in use, because a joiner would not get that far before it is"
              + " given the state. Do that before the first call of run, load or initialize.");
    }
  }

  public void seal() {
    sealed = true;
  }

  /** Returns them by name, so that the order of registering does not matter. */
  public List<Variable> variables() {
    return List.copyOf(new TreeMap<>(byName).values());
  }
}
