package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Combines one piece from each rank, in rank order. Having all pieces at once lets half floats be
 * rounded only once, and integers be averaged without overflow. Not thread-safe.
 */
public final class Reducer {
  private static final int HALVES_PER_PASS = 2048;
  private static final int MIN_LONG_BYTES = 64;
  private static final Kernels PLAIN = new PlainKernels();

  private final Span accumulator = Span.allocate(HALVES_PER_PASS * Float.BYTES);
  private final Span widened = Span.allocate(HALVES_PER_PASS * Float.BYTES);

  private final Span window = new Span();

  private final Supplier<Kernels> source;
  private @Nullable Kernels forLongPieces;

  /** Creates a reducer, which asks for its kernels only when it meets a piece that is worth it. */
  public Reducer(Supplier<Kernels> source) {
    this.source = source;
  }

  private Kernels kernelsFor(Span piece) {
    if (piece.length() < MIN_LONG_BYTES) {
      return PLAIN;
    }
    if (forLongPieces == null) {
      forLongPieces = source.get();
    }
    return forLongPieces;
  }

  /** Throws unless the operation is defined on the type. */
  public static void check(DType dtype, @Nullable ReduceOp op) {
    if (op == null) {
      throw new IllegalArgumentException("The reduce operation is null.");
    }
    if (!isDefined(dtype, op)) {
      throw new IllegalArgumentException(
          op == ReduceOp.AVG
              ? "AVG is not defined on BOOL. Use SUM for \"or\", or a numeric type."
              : op + " is not defined on " + dtype + ". Wrap the same memory as an integer type.");
    }
  }

  /** Returns whether the operation is defined on the type. */
  public static boolean isDefined(DType dtype, ReduceOp op) {
    boolean bitwise = op == ReduceOp.BAND || op == ReduceOp.BOR || op == ReduceOp.BXOR;
    return bitwise ? !dtype.isFloatingPoint() : op != ReduceOp.AVG || dtype != DType.BOOL;
  }

  /** Returns whether the operand at this place may be the very bytes that it is folded into. */
  public static boolean readsBeforeWriting(int place) {
    return place < 2;
  }

  /** Combines the first {@code count} operands into {@code out}. */
  public void fold(DType dtype, ReduceOp op, Span[] operands, int count, Span out) {
    if (count == 1) {
      out.copyFrom(operands[0].segment(), operands[0].offset());
    } else if (isHalf(dtype)) {
      for (int first = 0; first < out.length() / Short.BYTES; first += HALVES_PER_PASS) {
        accumulate(dtype, op, operands, count, first, out.length() / Short.BYTES);
        narrow(dtype, op, count, out, first);
      }
    } else if (op == ReduceOp.AVG && !dtype.isFloatingPoint()) {
      averageIntegers(dtype, operands, count, out);
    } else {
      combineAll(dtype, op, operands, count, out);
      if (op == ReduceOp.AVG) {
        kernelsFor(out).divide(dtype, out, count);
      }
    }
  }

  /**
   * Folds {@code FLOAT32}s into a part of an array, which holds the operand at {@code self}. There
   * must be another. Every operation is commutative, so the bits are those of {@link #fold}.
   *
   * @param scratch as long as an operand
   */
  public void foldIntoArray(
      ReduceOp op, Span[] operands, int self, float[] array, int first, Span scratch) {
    if (self > 1) {
      combineAll(DType.FLOAT32, op, operands, self, scratch);
    }
    for (int i = Math.max(1, self); i < operands.length; i++) {
      Span other = i > self ? operands[i] : self > 1 ? scratch : operands[0];
      int divisor = op == ReduceOp.AVG && i == operands.length - 1 ? operands.length : 1;
      kernelsFor(other).combineIntoArray(op, array, first, other, divisor);
    }
  }

  /**
   * Returns how many times wider than its operands a result over some of the ranks must be, for
   * nothing to be lost; or zero for an average of integers, which could overflow any.
   */
  public static int partialWidth(DType dtype, ReduceOp op) {
    return isHalf(dtype) ? 2 : op == ReduceOp.AVG && !dtype.isFloatingPoint() ? 0 : 1;
  }

  /** Combines some ranks' pieces into a partial result. */
  public void foldPartly(DType dtype, ReduceOp op, Span[] operands, Span partial) {
    if (!isHalf(dtype)) {
      combineAll(dtype, op, operands, operands.length, partial);
      return;
    }
    for (int first = 0; first < partial.length() / Float.BYTES; first += HALVES_PER_PASS) {
      accumulate(dtype, op, operands, operands.length, first, partial.length() / Float.BYTES);
      accumulator.copyTo(partial.segment(), partial.offset() + (long) first * Float.BYTES);
    }
  }

  /** Combines two or more partial results, which cover all the {@code ranks}. */
  public void foldPartials(DType dtype, ReduceOp op, Span[] partials, int ranks, Span out) {
    if (!isHalf(dtype)) {
      combineAll(dtype, op, partials, partials.length, out);
      if (op == ReduceOp.AVG) {
        kernelsFor(out).divide(dtype, out, ranks);
      }
      return;
    }
    for (int first = 0; first < out.length() / Short.BYTES; first += HALVES_PER_PASS) {
      int bytes = Math.min(HALVES_PER_PASS, out.length() / Short.BYTES - first) * Float.BYTES;
      long start = (long) first * Float.BYTES;
      accumulator.resize(bytes).copyFrom(partials[0].segment(), partials[0].offset() + start);
      for (int i = 1; i < partials.length; i++) {
        window.point(partials[i].segment(), partials[i].offset() + start, bytes);
        kernelsFor(accumulator).combine(DType.FLOAT32, op, accumulator, window, accumulator);
      }
      narrow(dtype, op, ranks, out, first);
    }
  }

  private static boolean isHalf(DType dtype) {
    return dtype == DType.FLOAT16 || dtype == DType.BFLOAT16;
  }

  private void combineAll(DType dtype, ReduceOp op, Span[] operands, int count, Span out) {
    if (count == 1) {
      out.copyFrom(operands[0].segment(), operands[0].offset());
    }
    for (int i = 1; i < count; i++) {
      kernelsFor(out).combine(dtype, op, i == 1 ? operands[0] : out, operands[i], out);
    }
  }

  /** Combines one pass of half floats into the accumulator. */
  private void accumulate(
      DType dtype, ReduceOp op, Span[] operands, int count, int first, int total) {
    int halves = Math.min(HALVES_PER_PASS, total - first);
    widen(dtype, operands[0], first, halves, accumulator);
    for (int i = 1; i < count; i++) {
      widen(dtype, operands[i], first, halves, widened);
      kernelsFor(accumulator).combine(DType.FLOAT32, op, accumulator, widened, accumulator);
    }
  }

  private void widen(DType dtype, Span source, long first, int halves, Span floats) {
    kernelsFor(floats.resize(halves * Float.BYTES))
        .widen(dtype, halvesOf(source, first, halves), floats);
  }

  private Span halvesOf(Span all, long first, int halves) {
    return window.point(all.segment(), all.offset() + first * Short.BYTES, halves * Short.BYTES);
  }

  /** Ends a pass: divides an average, and rounds the accumulator into the target. */
  private void narrow(DType dtype, ReduceOp op, int ranks, Span target, long first) {
    if (op == ReduceOp.AVG) {
      kernelsFor(accumulator).divide(DType.FLOAT32, accumulator, ranks);
    }
    kernelsFor(accumulator)
        .narrow(dtype, accumulator, halvesOf(target, first, accumulator.length() / Float.BYTES));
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
