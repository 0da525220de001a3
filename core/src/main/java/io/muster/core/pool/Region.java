package io.muster.core.pool;

import java.lang.foreign.MemorySegment;

/** Address space that never moves, and gets its memory step by step. */
public interface Region extends AutoCloseable {
  /** Returns all of it, with memory or without. */
  MemorySegment segment();

  /** Gives memory to a range that has none, or returns false if there is no more. */
  boolean commit(long offset, long length);

  /** Returns whether a block may lie across two ranges that were committed apart. */
  default boolean isSeamless() {
    return true;
  }

  /** Undoes a commit. It is called only if the region is not {@link #isSeamless}. */
  default void uncommit(long offset) {}

  @Override
  void close();
}
