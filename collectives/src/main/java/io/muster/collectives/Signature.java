package io.muster.collectives;

import io.muster.core.DType;
import io.muster.core.ReduceOp;

/** What all ranks must agree on for their calls to be one collective. */
public record Signature(Kind kind, DType dtype, long count, ReduceOp op, int root) {
  /** The collectives. */
  public enum Kind {
    BARRIER,
    ALL_REDUCE,
    BROADCAST
  }

  /** The root of a collective that has none. */
  public static final int NO_ROOT = -1;

  public static final Signature BARRIER =
      new Signature(Kind.BARRIER, DType.INT8, 0, ReduceOp.SUM, NO_ROOT);

  public long byteSize() {
    return count * dtype.byteSize();
  }

  /**
   * Returns the signature in the 64 bits that every frame has for it. Two signatures that differ
   * only in count, or only in the rest, never share a fingerprint; any others do once in 2^64.
   */
  public long fingerprint() {
    long rest = (long) root << 24 | kind.ordinal() << 16 | dtype.ordinal() << 8 | op.ordinal();
    long mixed = rest * 0x9e3779b97f4a7c15L;
    return (mixed ^ (mixed >>> 32)) * 0xd6e8feb86659fd93L + count;
  }

  @Override
  public String toString() {
    return switch (kind) {
      case BARRIER -> "barrier()";
      case ALL_REDUCE -> "allReduce(" + count + " x " + dtype + ", " + op + ")";
      case BROADCAST -> "broadcast(" + count + " x " + dtype + ", root " + root + ")";
    };
  }
}
