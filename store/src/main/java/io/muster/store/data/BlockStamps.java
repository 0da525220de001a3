package io.muster.store.data;

import io.muster.store.index.ReplicaRef;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.VarHandle;

/**
 * Reads and writes the stamp in the first word of a block, with the memory ordering that readers in
 * other processes need. It works like the counter of a seqlock.
 */
public final class BlockStamps {
  private static final VarHandle WORD = ValueLayout.JAVA_LONG.varHandle();

  private BlockStamps() {}

  /** Sets a stamp, before any later write to the block. */
  public static void set(MemorySegment pool, long offset, long stamp) {
    WORD.setVolatile(pool, offset, stamp);
    VarHandle.fullFence();
  }

  /**
   * Returns whether the block still holds the copy. If so, all earlier reads of the block by this
   * thread saw that copy's bytes.
   */
  public static boolean holds(MemorySegment pool, ReplicaRef copy) {
    VarHandle.acquireFence();
    return (long) WORD.getVolatile(pool, copy.offset()) == copy.stamp();
  }
}
