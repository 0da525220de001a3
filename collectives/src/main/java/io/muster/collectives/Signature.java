package io.muster.collectives;

import io.muster.core.CustomReduction;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.internal.Fingerprints;
import org.jspecify.annotations.Nullable;

/**
 * What all ranks must agree on for their calls to be one collective.
 *
 * @param count the elements of a tensor that is not divided
 * @param input how the input is divided among the ranks that get it, if it is
 * @param output how the output is divided among the ranks that give it, if it is
 */
public record Signature(
    Kind kind,
    DType dtype,
    long count,
    Reduction op,
    int root,
    @Nullable Blocks input,
    @Nullable Blocks output) {
  /** The collectives. */
  public enum Kind {
    BARRIER("barrier"),
    ALL_REDUCE("allReduce"),
    BROADCAST("broadcast"),
    REDUCE("reduce"),
    ALL_GATHER("allGather"),
    REDUCE_SCATTER("reduceScatter"),
    GATHER("gather"),
    SCATTER("scatter"),
    ALL_TO_ALL("allToAll"),
    /** Each rank knows only its own counts, so they are compared pair by pair. */
    UNEVEN_ALL_TO_ALL("allToAll"),
    SCAN("scan"),
    EXCLUSIVE_SCAN("exclusiveScan");

    private final String method;

    Kind(String method) {
      this.method = method;
    }

    /** Returns the name of the method that users call. */
    public String method() {
      return method;
    }

    public boolean reduces() {
      return this == ALL_REDUCE || this == REDUCE || this == REDUCE_SCATTER || isScan();
    }

    public boolean isScan() {
      return this == SCAN || this == EXCLUSIVE_SCAN;
    }

    /** Returns whether every rank sends its whole input, and may overwrite that with its result. */
    boolean mayOverwriteWhatItSends() {
      return this == ALL_REDUCE || isScan();
    }

    /** Returns whether only the root has an input. */
    public boolean isFromRoot() {
      return this == BROADCAST || this == SCATTER;
    }

    /** Returns whether only the root has an output. */
    public boolean isToRoot() {
      return this == REDUCE || this == GATHER;
    }

    public boolean dividesInput() {
      return this == REDUCE_SCATTER || this == SCATTER || isAllToAll();
    }

    public boolean dividesOutput() {
      return this == ALL_GATHER || this == GATHER || isAllToAll();
    }

    private boolean isAllToAll() {
      return this == ALL_TO_ALL || this == UNEVEN_ALL_TO_ALL;
    }
  }

  /** The overrides of this process's tuning, in words. It is empty, with hash code 0, for none. */
  private static final String TUNING =
      Tuning.OF_PROCESS.overrides().isEmpty() ? "" : " tuned with " + Tuning.OF_PROCESS.overrides();

  /** The root of a collective that has none. */
  public static final int NO_ROOT = -1;

  public static final Signature BARRIER = whole(Kind.BARRIER, DType.INT8, 0, ReduceOp.SUM, NO_ROOT);

  /** Returns the signature of a collective that divides neither tensor. */
  public static Signature whole(Kind kind, DType dtype, long count, Reduction op, int root) {
    return new Signature(kind, dtype, count, op, root, null, null);
  }

  /** Returns the signature of a collective with these blocks in whatever it divides. */
  public static Signature divided(Kind kind, DType dtype, Blocks blocks, Reduction op, int root) {
    return new Signature(
        kind,
        dtype,
        blocks.total(),
        op,
        root,
        kind.dividesInput() ? blocks : null,
        kind.dividesOutput() ? blocks : null);
  }

  /** Returns the signature of an all-to-all with this rank's own counts. */
  public static Signature unevenAllToAll(DType dtype, Blocks sent, Blocks received) {
    return new Signature(
        Kind.UNEVEN_ALL_TO_ALL, dtype, sent.total(), ReduceOp.SUM, NO_ROOT, sent, received);
  }

  /** Returns the bytes of the whole tensor, which for an all-to-all is the input. */
  public long byteSize() {
    return count * dtype.byteSize();
  }

  /** Returns the length of the input of the rank in a slot, unless this is an uneven all-to-all. */
  long inputBytes(int slot) {
    if (kind.isFromRoot() && slot != root) {
      return 0;
    }
    return output != null && input == null ? output.count(slot) * dtype.byteSize() : byteSize();
  }

  /**
   * Returns the signature in the 64 bits that every frame has for it. Two different ones share a
   * fingerprint once in 2^64. It covers this process's {@link Tuning} too, so that ranks that might
   * choose different algorithms see a mismatch.
   */
  public long fingerprint() {
    long rest = (long) root << 24 | kind.ordinal() << 16 | dtype.ordinal() << 8;
    Blocks blocks = input != null ? input : output;
    long counts =
        blocks == null
            ? count
            : kind == Kind.UNEVEN_ALL_TO_ALL ? blocks.slots() : blocks.fingerprint();
    return Fingerprints.mix(rest + fingerprintOf(op), counts) ^ ((long) TUNING.hashCode() << 32);
  }

  private static long fingerprintOf(Reduction op) {
    if (!(op instanceof CustomReduction custom)) {
      return ((ReduceOp) op).ordinal();
    }
    long digest = custom.elementBytes();
    for (int i = 0; i < custom.name().length(); i++) {
      digest = Fingerprints.mix(digest, custom.name().charAt(i));
    }
    return Fingerprints.mix(digest, 0);
  }

  /** Returns whether it runs a function of the program's, which may throw on one rank alone. */
  boolean isCustom() {
    return op instanceof CustomReduction;
  }

  @Override
  public String toString() {
    if (kind == Kind.BARRIER) {
      return "barrier()" + TUNING;
    }
    Object counts = input != null ? input : output != null ? output : count;
    return kind.method
        + "("
        + counts
        + " x "
        + dtype
        + (kind == Kind.UNEVEN_ALL_TO_ALL ? ", receiving " + output : "")
        + (kind.reduces() ? ", " + op : "")
        + (root != NO_ROOT ? ", root " + root : "")
        + ")"
        + TUNING;
  }
}
