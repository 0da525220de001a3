package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import org.jspecify.annotations.Nullable;

/**
 * Combines one chunk from each rank, in rank order. Having all chunks at once lets half floats be
 * rounded only once, and integers be averaged without overflow. Not thread-safe.
 *
 * <p>A <em>partial result</em> covers only some of the ranks. For half floats it is kept as {@code
 * FLOAT32}, so that a reduction in two steps still rounds once.
 *
 * <p>The operand at the index {@code input} may be in a tensor. The others are Muster's own memory.
 */
public final class Reducer {
  private final Kernels kernels = Kernels.best();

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
    return switch (op) {
      case SUM, PRODUCT, MIN, MAX -> true;
      case AVG -> dtype != DType.BOOL;
      case BAND, BOR, BXOR -> !dtype.isFloatingPoint();
    };
  }

  /** Combines the chunks of all ranks. */
  public void reduce(
      DType dtype, ReduceOp op, Span[] operands, int input, Destination destination) {
    if (operands.length > 1) {
      kernels.reduce(dtype, dtype, op, operands.length, operands, input, destination);
    } else {
      // A single operand is copied as bytes, so that even a NaN or a BOOL keeps its bits.
      kernels.reduce(DType.UINT8, DType.UINT8, ReduceOp.BOR, 1, operands, input, destination);
    }
  }

  /**
   * Returns how many times wider than its operands a result over some of the ranks must be, for
   * nothing to be lost; or zero for an average of integers, which could overflow any.
   */
  public static int partialWidth(DType dtype, ReduceOp op) {
    return op == ReduceOp.AVG && !dtype.isFloatingPoint()
        ? 0
        : partialDtype(dtype).byteSize() / dtype.byteSize();
  }

  private static DType partialDtype(DType dtype) {
    return dtype == DType.FLOAT16 || dtype == DType.BFLOAT16 ? DType.FLOAT32 : dtype;
  }

  /** Combines some ranks' chunks into a partial result. */
  public void reducePartly(
      DType dtype, ReduceOp op, Span[] operands, int input, Destination partial) {
    kernels.reduce(dtype, partialDtype(dtype), op, 1, operands, input, partial);
  }

  /** Combines two or more partial results, which cover all the {@code ranks}. */
  public void reducePartials(
      DType dtype, ReduceOp op, Span[] partials, int ranks, Destination destination) {
    kernels.reduce(partialDtype(dtype), dtype, op, ranks, partials, 0, destination);
  }
}
