package io.muster.core.reduce;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import org.jspecify.annotations.Nullable;

/**
 * Combines one piece from each rank, in rank order. Having all pieces at once lets half floats be
 * rounded only once, and integers be averaged without overflow. Not thread-safe.
 */
public final class Reducer {
  private static final int HALVES_PER_PASS = 2048;

  private final Kernels kernels;
  private final Span accumulator = Span.allocate(HALVES_PER_PASS * Float.BYTES);
  private final Span widened = Span.allocate(HALVES_PER_PASS * Float.BYTES);

  /** Creates a reducer. */
  public Reducer(Kernels kernels) {
    this.kernels = kernels;
  }

  /** Throws unless the operation is defined on the type. */
  public static void check(DType dtype, @Nullable ReduceOp op) {
    if (op == null) {
      throw new IllegalArgumentException("The reduce operation is null.");
    }
    boolean bitwise = op == ReduceOp.BAND || op == ReduceOp.BOR || op == ReduceOp.BXOR;
    if (bitwise && dtype.isFloatingPoint()) {
      throw new IllegalArgumentException(
          op + " is not defined on " + dtype + ". Wrap the same memory as an integer type.");
    }
    if (op == ReduceOp.AVG && dtype == DType.BOOL) {
      throw new IllegalArgumentException(
          "AVG is not defined on BOOL. Use SUM for \"or\", or a numeric type.");
    }
  }

  /** Combines the first {@code count} operands into {@code out}, which overlaps none of them. */
  public void fold(DType dtype, ReduceOp op, Span[] operands, int count, Span out) {
    if (count == 1) {
      out.copyFrom(operands[0].segment(), operands[0].offset());
    } else if (dtype == DType.FLOAT16 || dtype == DType.BFLOAT16) {
      foldHalves(dtype, op, operands, count, out);
    } else if (op == ReduceOp.AVG && !dtype.isFloatingPoint()) {
      averageIntegers(dtype, operands, count, out);
    } else {
      for (int i = 1; i < count; i++) {
        kernels.combine(dtype, op, i == 1 ? operands[0] : out, operands[i], out);
      }
      if (op == ReduceOp.AVG) {
        kernels.divide(dtype, out, count);
      }
    }
  }

  private void foldHalves(DType dtype, ReduceOp op, Span[] operands, int count, Span out) {
    int total = out.length() / Short.BYTES;
    for (int first = 0; first < total; first += HALVES_PER_PASS) {
      int halves = Math.min(HALVES_PER_PASS, total - first);
      widen(dtype, operands[0], first, halves, accumulator);
      for (int i = 1; i < count; i++) {
        widen(dtype, operands[i], first, halves, widened);
        kernels.combine(DType.FLOAT32, op, accumulator, widened, accumulator);
      }
      if (op == ReduceOp.AVG) {
        kernels.divide(DType.FLOAT32, accumulator, count);
      }
      narrow(dtype, accumulator, out, first, halves);
    }
  }

  private static void widen(DType dtype, Span source, long first, int halves, Span floats) {
    floats.resize(halves * Float.BYTES);
    for (int i = 0; i < halves; i++) {
      short bits =
          source.segment().get(JAVA_SHORT_UNALIGNED, source.offset() + (first + i) * Short.BYTES);
      floats.segment().setAtIndex(JAVA_FLOAT_UNALIGNED, i, Elements.widen(dtype, bits));
    }
  }

  private static void narrow(DType dtype, Span floats, Span target, long first, int halves) {
    for (int i = 0; i < halves; i++) {
      short bits = Elements.narrow(dtype, floats.segment().getAtIndex(JAVA_FLOAT_UNALIGNED, i));
      target.segment().set(JAVA_SHORT_UNALIGNED, target.offset() + (first + i) * Short.BYTES, bits);
    }
  }

  /** Sums upper and lower 32 bits apart, so that not even {@code INT64} can overflow. */
  private static void averageIntegers(DType dtype, Span[] operands, int count, Span out) {
    for (int at = 0; at < out.length(); at += dtype.byteSize()) {
      long upper = 0;
      long lower = 0;
      for (int i = 0; i < count; i++) {
        long value = Elements.integerAt(dtype, operands[i].segment(), operands[i].offset() + at);
        upper += value >> 32;
        lower += value & 0xffff_ffffL;
      }
      long rest = ((long) Math.floorMod(upper, count) << 32) + lower;
      long floor = (Math.floorDiv(upper, count) << 32) + rest / count;
      long mean = floor < 0 && rest % count != 0 ? floor + 1 : floor;
      Elements.setInteger(dtype, out.segment(), out.offset() + at, mean);
    }
  }
}
