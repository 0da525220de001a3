package io.muster.core.reduce;

import io.muster.core.CustomReduction;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.memory.Elements;
import java.lang.foreign.MemorySegment;

/** The results of reductions over no ranks. */
public final class Identities {
  /** What stands for infinity in {@code FLOAT8_E4M3}, which has none. */
  private static final double MAX_FLOAT8_E4M3 = 448;

  private Identities() {}

  /** Returns the bytes of one element, or throws if the reduction has no identity. */
  public static byte[] of(DType dtype, Reduction reduction) {
    if (reduction instanceof CustomReduction custom) {
      return custom.identity().orElseThrow(() -> lacking(custom, "Give it one with withIdentity."));
    } else if (reduction == ReduceOp.AVG) {
      throw lacking(reduction, "Use SUM, or scan.");
    }
    ReduceOp op = (ReduceOp) reduction;
    long bits =
        dtype.isFloatingPoint() ? Elements.bitsOfReal(dtype, real(dtype, op)) : integer(dtype, op);
    byte[] element = new byte[dtype.byteSize()];
    Elements.setInteger(dtype, MemorySegment.ofArray(element), 0, bits);
    return element;
  }

  private static IllegalArgumentException lacking(Reduction reduction, String fix) {
    return new IllegalArgumentException(
        "An exclusive scan starts with the identity, but " + reduction + " has none. " + fix);
  }

  private static double real(DType dtype, ReduceOp op) {
    double largest = dtype == DType.FLOAT8_E4M3 ? MAX_FLOAT8_E4M3 : Double.POSITIVE_INFINITY;
    return switch (op) {
      case PRODUCT -> 1;
      case MIN -> largest;
      case MAX -> -largest;
      case SUM, AVG, BAND, BOR, BXOR -> 0;
    };
  }

  private static long integer(DType dtype, ReduceOp op) {
    long allOnes = dtype == DType.BOOL ? 1 : -1;
    long smallest =
        switch (dtype) {
          case INT8, INT16, INT32, INT64 -> -1L << (Byte.SIZE * dtype.byteSize() - 1);
          default -> 0;
        };
    return switch (op) {
      case PRODUCT -> 1;
      case MIN -> allOnes ^ smallest;
      case MAX -> smallest;
      case BAND -> allOnes;
      case SUM, AVG, BOR, BXOR -> 0;
    };
  }
}
