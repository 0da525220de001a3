package io.muster.store.data;

import io.muster.store.index.ReplicaRef;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.VarHandle;

/** The first word of a block, in memory that several processes map. */
public final class BlockStamps {
  private static final VarHandle WORD = ValueLayout.JAVA_LONG.varHandle();

  private BlockStamps() {}

  /** Sets a stamp, before any later write to the block. */
  public static void set(MemorySegment pool, long offset, long stamp) {
    WORD.setVolatile(pool, offset, stamp);
    VarHandle.fullFence();
  }

  /** Returns whether the block is still the copy, and so was for all earlier reads of it. */
  public static boolean holds(MemorySegment pool, ReplicaRef copy) {
    VarHandle.acquireFence();
    return (long) WORD.getVolatile(pool, copy.offset()) == copy.stamp();
  }
}
