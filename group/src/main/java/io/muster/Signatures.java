package io.muster;

import io.muster.collectives.Blocks;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import org.jspecify.annotations.Nullable;

/** Programs repeat their calls, so most signatures need not be made. Races only cost a miss. */
final class Signatures {
  private final @Nullable Signature[] recent = new Signature[64];

  /**
   * Returns a signature.
   *
   * @param count of the whole tensor
   * @param slots into how many equal blocks that is divided, or zero
   */
  Signature of(Signature.Kind kind, DType dtype, long count, int slots, ReduceOp op, int root) {
    int place =
        (int) (((count * 0x9e3779b97f4a7c15L) >>> 58) + root + op.ordinal() + 8L * kind.ordinal())
            & (recent.length - 1);
    Signature known = recent[place];
    if (known == null
        || known.kind() != kind
        || known.dtype() != dtype
        || known.count() != count
        || known.op() != op
        || known.root() != root
        || slotsOf(known) != slots) {
      known =
          slots == 0
              ? Signature.whole(kind, dtype, count, op, root)
              : Signature.divided(kind, dtype, Blocks.even(slots, count / slots), op, root);
      recent[place] = known;
    }
    return known;
  }

  private static int slotsOf(Signature signature) {
    Blocks blocks = signature.input() != null ? signature.input() : signature.output();
    return blocks == null ? 0 : blocks.slots();
  }
}
