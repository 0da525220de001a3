package io.muster;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Reduction;
import org.jspecify.annotations.Nullable;

/**
 * Keeps recent signatures, so that a program that repeats its calls leaves no garbage. Threads use
 * it without a lock: signatures are immutable, and a race only costs a miss.
 */
final class SignatureCache {
  private static final int ENTRIES = 256;

  /** The associativity: how many consecutive entries are searched for a signature. */
  private static final int WAYS = 4;

  private final @Nullable Signature[] recent = new Signature[ENTRIES + WAYS];

  /** For each kind of collective, the last signature that was made from counts. */
  private final @Nullable Signature[] withCounts = new Signature[Signature.Kind.values().length];

  /**
   * Returns a signature.
   *
   * @param count of the whole tensor
   * @param slots into how many equal blocks that is divided, or zero
   */
  Signature of(Signature.Kind kind, DType dtype, long count, int slots, Reduction op, int root) {
    int first =
        (int)
                ((((count * 16 + kind.ordinal()) * 0x9e3779b97f4a7c15L) >>> 56)
                    + root
                    + op.hashCode())
            & (ENTRIES - 1);
    int index = first;
    for (Signature known; index < first + WAYS && (known = recent[index]) != null; index++) {
      if (known.count() == count
          && known.kind() == kind
          && known.dtype() == dtype
          && known.op() == op
          && known.root() == root
          && slotsOf(known) == slots) {
        return known;
      }
    }
    Signature made =
        slots == 0
            ? Signature.whole(kind, dtype, count, op, root)
            : Signature.divided(kind, dtype, Blocks.even(slots, count / slots), op, root);
    recent[index < first + WAYS ? index : first] = made;
    return made;
  }

  /** Returns the signature of a call with counts, which are checked. */
  Signature divided(
      Signature.Kind kind, DType dtype, long[] counts, int size, Reduction op, int root) {
    Signature known = withCounts[kind.ordinal()];
    if (known == null
        || known.dtype() != dtype
        || known.op() != op
        || known.root() != root
        || !matches(kind.dividesInput() ? known.input() : known.output(), counts, size)) {
      known = Signature.divided(kind, dtype, Arguments.blocks("counts", counts, size), op, root);
      withCounts[kind.ordinal()] = known;
    }
    return known;
  }

  /** Returns the signature of an all-to-all with counts, which are checked. */
  Signature unevenAllToAll(DType dtype, long[] sent, long[] received, int size) {
    int index = Signature.Kind.UNEVEN_ALL_TO_ALL.ordinal();
    Signature known = withCounts[index];
    if (known == null
        || known.dtype() != dtype
        || !matches(known.input(), sent, size)
        || !matches(known.output(), received, size)) {
      known =
          Signature.unevenAllToAll(
              dtype,
              Arguments.blocks("send counts", sent, size),
              Arguments.blocks("receive counts", received, size));
      withCounts[index] = known;
    }
    return known;
  }

  private static boolean matches(@Nullable Blocks blocks, long[] counts, int size) {
    return blocks != null && counts.length == size && blocks.has(counts);
  }

  private static int slotsOf(Signature signature) {
    Blocks blocks = signature.input() != null ? signature.input() : signature.output();
    return blocks == null ? 0 : blocks.slots();
  }
}
