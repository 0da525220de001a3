package io.muster.core.memory;

import static java.util.Objects.requireNonNull;

import io.muster.core.Tensor;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Lets other modules reach a tensor's {@link Memory} without putting it in the public API. */
public final class Tensors {
  private static @Nullable Function<Tensor, Memory> access;

  private Tensors() {}

  /** Called by {@link Tensor} as it loads, and so before any tensor exists. */
  public static void grantAccess(Function<Tensor, Memory> memoryOf) {
    access = memoryOf;
  }

  /** Returns the memory of a tensor that an operation will read. */
  public static Memory readable(@Nullable Tensor tensor) {
    if (tensor == null) {
      throw new IllegalArgumentException("The tensor is null.");
    }
    Memory memory = requireNonNull(access).apply(tensor);
    if (!memory.isAlive()) {
      throw new IllegalArgumentException(
          "The tensor " + tensor + " is closed. Keep it open until its operations have ended.");
    }
    return memory;
  }

  /** Returns the memory of a tensor that an operation will write. */
  public static Memory writable(@Nullable Tensor tensor) {
    Memory memory = readable(tensor);
    if (memory.isReadOnly()) {
      throw new IllegalArgumentException(
          "The tensor "
              + tensor
              + " is read-only, but this call writes to it. Pass a writable one.");
    }
    return memory;
  }
}
