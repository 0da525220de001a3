package io.muster.core.reduce;

import io.muster.core.CustomReduction;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Reduction;
import io.muster.core.memory.Span;
import org.jspecify.annotations.Nullable;

/**
 * Combines one chunk from each rank, in rank order. Having all chunks at once lets narrow floats be
 * rounded only once, and integers be averaged without overflow. Not thread-safe.
 *
 * <p>A <em>partial result</em> covers only some of the ranks. For narrow floats it is kept as
 * {@code FLOAT32}, so that a reduction in two steps still rounds once.
 *
 * <p>The operand at the index {@code input} may be in a tensor. The others are Muster's own memory.
 */
public final class Reducer {
  private final Kernels kernels = Kernels.best();

  /** Made when it is first needed. */
  private @Nullable CustomKernel customKernel;

  /** Throws unless the operation is defined on the type. */
  public static void check(DType dtype, @Nullable Reduction reduction) {
    if (reduction == null) {
      throw new IllegalArgumentException("The reduce operation is null.");
    }
    if (reduction instanceof CustomReduction custom && !custom.accepts(dtype)) {
      throw new IllegalArgumentException(
          "The tensor is %s, but the reduction is %s. Give both the same dtype."
              .formatted(dtype, custom));
    }
    if (reduction instanceof ReduceOp op && !isDefined(dtype, op)) {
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
      DType dtype, Reduction op, Span[] operands, int input, Destination destination) {
    if (operands.length > 1) {
      run(dtype, dtype, op, operands.length, operands, input, destination);
    } else {
      // A single operand is copied as bytes, so that even a NaN or a BOOL keeps its bits.
      kernels.reduce(DType.UINT8, DType.UINT8, ReduceOp.BOR, 1, operands, input, destination);
    }
  }

  /**
   * Returns how many times wider than its operands a result over some of the ranks must be, for
   * nothing to be lost; or zero for an average of integers, which could overflow any.
   */
  public static int partialWidth(DType dtype, Reduction op) {
    return op == ReduceOp.AVG && !dtype.isFloatingPoint()
        ? 0
        : partialDtype(dtype, op).byteSize() / dtype.byteSize();
  }

  /** Returns the dtype of a partial result. */
  public static DType partialDtype(DType dtype, Reduction op) {
    boolean isNarrow = dtype.isFloatingPoint() && dtype.byteSize() < Float.BYTES;
    return isNarrow && op instanceof ReduceOp ? DType.FLOAT32 : dtype;
  }

  /** Combines some ranks' chunks into a partial result. */
  public void reducePartly(
      DType dtype, Reduction op, Span[] operands, int input, Destination partial) {
    run(dtype, partialDtype(dtype, op), op, 1, operands, input, partial);
  }

  /** Combines partial results, which cover this many ranks, into a final one. */
  public void reducePartials(
      DType dtype, Reduction op, Span[] partials, int ranks, Destination destination) {
    run(partialDtype(dtype, op), dtype, op, ranks, partials, 0, destination);
  }

  private void run(
      DType operandDtype,
      DType outputDtype,
      Reduction reduction,
      int divisor,
      Span[] operands,
      int input,
      Destination destination) {
    if (reduction instanceof ReduceOp op) {
      kernels.reduce(operandDtype, outputDtype, op, divisor, operands, input, destination);
    } else {
      customKernel = customKernel != null ? customKernel : new CustomKernel();
      customKernel.reduce((CustomReduction) reduction, operands, destination);
    }
  }
}
