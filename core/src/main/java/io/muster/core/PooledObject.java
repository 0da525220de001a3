package io.muster.core;

import io.muster.core.memory.Arenas;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * One object of a {@link MemoryPool}. Once it is freed, its tensors and its segment throw {@link
 * IllegalStateException}, also those that were obtained before.
 */
public final class PooledObject {
  private final Arena lifetime = Arena.ofShared();
  private final MemorySegment segment;
  private final List<Tensor> tensors;

  @SuppressWarnings("restricted")
  PooledObject(MemorySegment memory, TensorLayout layout) {
    segment = memory.reinterpret(lifetime, null);
    tensors = layout.tensorsIn(segment);
  }

  /** Returns whether it has not been freed, nor its pool closed. */
  public boolean isValid() {
    return lifetime.scope().isAlive();
  }

  /** Returns its tensors, in the layout's order. They hold whatever was there before. */
  public List<Tensor> tensors() {
    checkValid();
    return tensors;
  }

  /** Returns all its bytes. */
  public MemorySegment segment() {
    checkValid();
    return segment;
  }

  void checkValid() {
    if (!isValid()) {
      throw new IllegalStateException(
          "The object has been freed, or its pool closed. Allocate another.");
    }
  }

  void invalidate() {
    Arenas.close(lifetime);
  }
}
