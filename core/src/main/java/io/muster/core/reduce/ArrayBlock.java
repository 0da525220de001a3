package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;

/** A few KiB of one operand or result of the {@link JavaKernels}, in an array of its type. */
final class ArrayBlock {
  private static final int BYTES = 8192;

  private final byte[] bytes = new byte[BYTES];
  private final short[] shorts = new short[BYTES / Short.BYTES];
  private final int[] ints = new int[BYTES / Integer.BYTES];
  private final long[] longs = new long[BYTES / Long.BYTES];
  private final double[] doubles = new double[BYTES / Double.BYTES];

  /** Half floats are widened into this too. */
  private final float[] floats = new float[BYTES / Short.BYTES];

  /** While {@link #paired}: the elements at odd indices. The even ones are in {@link #floats}. */
  private final float[] oddFloats = new float[ints.length];

  private final MemorySegment byteSegment = MemorySegment.ofArray(bytes);
  private final MemorySegment shortSegment = MemorySegment.ofArray(shorts);
  private final MemorySegment intSegment = MemorySegment.ofArray(ints);
  private final MemorySegment longSegment = MemorySegment.ofArray(longs);
  private final MemorySegment floatSegment = MemorySegment.ofArray(floats);
  private final MemorySegment doubleSegment = MemorySegment.ofArray(doubles);
  private final Span window = new Span();

  private DType operandDtype = DType.INT8;
  private DType outputDtype = DType.INT8;
  private int count;

  /**
   * Whether {@code BFLOAT16}s are moved two to an int. The JIT compiler makes no vector
   * instructions of a loop that mixes shorts and ints.
   */
  private boolean paired;

  /** Returns how many elements a block holds. */
  static int capacity(DType operandDtype, DType outputDtype) {
    return BYTES / Math.max(operandDtype.byteSize(), outputDtype.byteSize());
  }

  /** Reads elements of an operand, for a result of the output's dtype. */
  void load(DType operandDtype, DType outputDtype, Span operand, int first, int count) {
    this.operandDtype = operandDtype;
    this.outputDtype = outputDtype;
    this.count = count;
    paired = operandDtype == DType.BFLOAT16 && outputDtype == DType.BFLOAT16;
    windowFor(operandDtype)
        .copyFrom(operand.segment(), operand.offset() + (long) first * operandDtype.byteSize());
    if (paired) {
      ArrayLoops.splitBfloat16s(ints, floats, oddFloats, pairs());
    } else if (operandDtype == DType.BFLOAT16) {
      ArrayLoops.widenBfloat16s(shorts, floats, count);
    } else if (operandDtype == DType.FLOAT16) {
      ArrayLoops.widenFloat16s(shorts, floats, count);
    } else if (operandDtype == DType.BOOL) {
      ArrayLoops.normalizeBooleans(bytes, count);
    }
  }

  /** Sets each element to {@code this op other}. */
  void combine(ReduceOp op, ArrayBlock other) {
    switch (operandDtype) {
      case BOOL -> ArrayLoops.combine(logical(op), bytes, other.bytes, count);
      case INT8 -> ArrayLoops.combine(op, bytes, other.bytes, count);
      case UINT8 -> ArrayLoops.combineUnsigned(op, bytes, other.bytes, count);
      case INT16 -> ArrayLoops.combine(op, shorts, other.shorts, count);
      case INT32 -> ArrayLoops.combine(op, ints, other.ints, count);
      case INT64 -> ArrayLoops.combine(op, longs, other.longs, count);
      case FLOAT64 -> ArrayLoops.combine(op, doubles, other.doubles, count);
      case FLOAT16, BFLOAT16, FLOAT32 -> {
        ArrayLoops.combine(op, floats, other.floats, paired ? pairs() : count);
        if (paired) {
          ArrayLoops.combine(op, oddFloats, other.oddFloats, pairs());
        }
      }
    }
  }

  /** Divides floating-point elements, and makes their NaNs canonical. */
  void finish(int divisor) {
    if (operandDtype == DType.FLOAT64) {
      ArrayLoops.finish(doubles, divisor, count);
    } else if (paired) {
      ArrayLoops.finish(floats, divisor, pairs());
      ArrayLoops.finish(oddFloats, divisor, pairs());
    } else if (operandDtype.isFloatingPoint()) {
      ArrayLoops.finish(floats, divisor, count);
    }
  }

  /** Writes the finished elements to the output, from an index on. */
  void store(Span output, int first) {
    if (paired) {
      ArrayLoops.joinBfloat16s(floats, oddFloats, ints, pairs());
    } else if (outputDtype == DType.BFLOAT16) {
      ArrayLoops.narrowBfloat16s(floats, shorts, count);
    } else if (outputDtype == DType.FLOAT16) {
      ArrayLoops.narrowFloat16s(floats, shorts, count);
    }
    windowFor(outputDtype)
        .copyTo(output.segment(), output.offset() + (long) first * outputDtype.byteSize());
  }

  private int pairs() {
    return (count + 1) / 2;
  }

  /** Returns the bytes of the array in which elements of a dtype are read and written. */
  private Span windowFor(DType dtype) {
    MemorySegment array =
        switch (dtype) {
          case BOOL, INT8, UINT8 -> byteSegment;
          case INT16, FLOAT16 -> shortSegment;
          case BFLOAT16 -> paired ? intSegment : shortSegment;
          case INT32 -> intSegment;
          case INT64 -> longSegment;
          case FLOAT32 -> floatSegment;
          case FLOAT64 -> doubleSegment;
        };
    return window.point(array, 0, count * dtype.byteSize());
  }

  /** Returns the bitwise operation that {@code op} means on zeroes and ones. */
  private static ReduceOp logical(ReduceOp op) {
    return switch (op) {
      case SUM, MAX -> ReduceOp.BOR;
      case PRODUCT, MIN -> ReduceOp.BAND;
      case AVG, BAND, BOR, BXOR -> op;
    };
  }
}
