package io.muster.core.memory;

import static java.util.Objects.requireNonNull;

import io.muster.core.DType;
import io.muster.core.Tensor;
import java.lang.invoke.MethodHandles;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** Lets other modules reach a tensor's {@link Memory} without putting it in the public API. */
public final class Tensors {
  /** What {@link Tensor} keeps from the public. */
  public interface Access {
    Memory memoryOf(Tensor tensor);

    Tensor create(Memory memory, DType dtype, long[] shape, @Nullable Runnable release);
  }

  private static @Nullable Access access;

  private Tensors() {}

  /**
   * Called once, by {@link Tensor} as it is initialized. Any other caller is too late, because this
   * method first has that class initialized.
   */
  public static void grantAccess(Access granted) {
    initializeTensorClass();
    if (access != null) {
      throw new IllegalStateException("Only the class Tensor grants access to tensors.");
    }
    access = granted;
  }

  /** Returns at once if the class is initialized, or if this thread is initializing it. */
  private static void initializeTensorClass() {
    try {
      MethodHandles.lookup().ensureInitialized(Tensor.class);
    } catch (IllegalAccessException e) {
      throw new AssertionError(e);
    }
  }

  /**
   * Returns a tensor on memory that its shape covers exactly.
   *
   * @param release what closing it does, once; null for a view
   */
  public static Tensor create(
      Memory memory, DType dtype, long[] shape, @Nullable Runnable release) {
    initializeTensorClass();
    return requireNonNull(access).create(memory, dtype, shape, release);
  }

  /** Returns the bytes of a shape, of which none means a single element. */
  public static long byteSizeOf(DType dtype, long[] shape) {
    long bytes = dtype.byteSize();
    for (long extent : shape) {
      if (extent < 0 || (extent > 0 && bytes > Long.MAX_VALUE / extent)) {
        throw new IllegalArgumentException(
            "The shape %s is %s."
                .formatted(
                    Arrays.toString(shape),
                    extent < 0
                        ? "negative. Give every extent as 0 or more"
                        : "too large to address"));
      }
      bytes *= extent;
    }
    return bytes;
  }

  /** Returns the memory of a tensor that an operation will read. */
  public static Memory readable(@Nullable Tensor tensor) {
    if (tensor == null) {
      throw new IllegalArgumentException("The tensor is null.");
    }
    Memory memory = requireNonNull(access).memoryOf(tensor);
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
