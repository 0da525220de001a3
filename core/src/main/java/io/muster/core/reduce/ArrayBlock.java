package io.muster.core.reduce;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Float8;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;

/** A few KiB of one operand or result of the {@link JavaKernels}, in an array of its type. */
final class ArrayBlock {
  private static final int BYTES = 8192;

  private final byte[] bytes = new byte[BYTES];
  private final short[] shorts = new short[BYTES / Short.BYTES];
  private final long[] longs = new long[BYTES / Long.BYTES];
  private final double[] doubles = new double[BYTES / Double.BYTES];

  /** Holds {@code FLOAT32}s, or narrower floats once they have been widened. */
  private final float[] floats = new float[BYTES / Short.BYTES];

  /** Holds {@code INT32}s, or the bits of {@link #floats} while those are worked on. */
  private final int[] ints = new int[floats.length];

  /** While {@link #paired}: the bits of the elements at odd indices. */
  private final int[] oddInts = new int[BYTES / Integer.BYTES];

  private final MemorySegment byteSegment = MemorySegment.ofArray(bytes);
  private final MemorySegment shortSegment = MemorySegment.ofArray(shorts);
  private final MemorySegment intSegment = MemorySegment.ofArray(ints);
  private final MemorySegment oddIntSegment = MemorySegment.ofArray(oddInts);
  private final MemorySegment longSegment = MemorySegment.ofArray(longs);
  private final MemorySegment floatSegment = MemorySegment.ofArray(floats);
  private final MemorySegment doubleSegment = MemorySegment.ofArray(doubles);
  private final Span window = new Span();

  private DType operandDtype = DType.INT8;
  private DType outputDtype = DType.INT8;
  private int count;

  /**
   * Whether {@code BFLOAT16}s are moved two to an int, because a loop that mixes shorts and ints is
   * slower. {@link #floats} then holds the elements at even indices, followed by the others.
   */
  private boolean paired;

  /** Returns how many elements fit. */
  static int capacity(DType operandDtype, DType outputDtype) {
    int width = Math.max(operandDtype.byteSize(), outputDtype.byteSize());
    return BYTES / Math.max(width, isFloat8(operandDtype) ? Short.BYTES : 1);
  }

  private static boolean isFloat8(DType dtype) {
    return dtype == DType.FLOAT8_E4M3 || dtype == DType.FLOAT8_E5M2;
  }

  /** Reads elements of an operand, for a result of the output's dtype. */
  void load(DType operandDtype, DType outputDtype, Span operand, int first, int count) {
    this.operandDtype = operandDtype;
    this.outputDtype = outputDtype;
    this.count = count;
    paired = operandDtype == DType.BFLOAT16 && outputDtype == DType.BFLOAT16;
    window
        .point(arrayFor(operandDtype), 0, count * operandDtype.byteSize())
        .copyFrom(operand.segment(), operand.offset() + (long) first * operandDtype.byteSize());
    if (paired) {
      ArrayLoops.splitBfloat16s(ints, oddInts, pairs());
      floatsAt(0, pairs()).copyFrom(intSegment, 0);
      floatsAt(pairs(), pairs()).copyFrom(oddIntSegment, 0);
    } else if (operandDtype == DType.BFLOAT16) {
      ArrayLoops.widenBfloat16s(shorts, ints, count);
      floatsAt(0, count).copyFrom(intSegment, 0);
    } else if (operandDtype == DType.FLOAT16) {
      ArrayLoops.widenFloat16s(shorts, floats, count);
    } else if (isFloat8(operandDtype)) {
      ArrayLoops.widenFloat8s(Float8.of(operandDtype), bytes, floats, count);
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
      case UINT16 -> ArrayLoops.combineUnsigned(op, shorts, other.shorts, count);
      case UINT32 -> ArrayLoops.combineUnsigned(op, ints, other.ints, count);
      case UINT64 -> ArrayLoops.combineUnsigned(op, longs, other.longs, count);
      case FLOAT8_E4M3, FLOAT8_E5M2, FLOAT16, BFLOAT16, FLOAT32 ->
          ArrayLoops.combine(op, floats, other.floats, floatCount());
    }
  }

  /** Divides floating-point elements. */
  void divide(int divisor) {
    if (operandDtype == DType.FLOAT64) {
      ArrayLoops.divide(doubles, divisor, count);
    } else {
      ArrayLoops.divide(floats, divisor, floatCount());
    }
  }

  /** Writes the elements to the output, from an index on, with canonical NaNs. */
  void store(Span output, int first) {
    MemorySegment array = outputDtype.isFloatingPoint() ? encodeReals() : arrayFor(outputDtype);
    window
        .point(array, 0, count * outputDtype.byteSize())
        .copyTo(output.segment(), output.offset() + (long) first * outputDtype.byteSize());
  }

  /** Returns the array in which it has put the output's bytes. */
  private MemorySegment encodeReals() {
    if (outputDtype == DType.FLOAT64) {
      window.point(doubleSegment, 0, count * Double.BYTES).copyTo(longSegment, 0);
      ArrayLoops.canonicalizeNans(longs, count);
      return longSegment;
    }
    if (isFloat8(outputDtype)) {
      ArrayLoops.narrowFloat8s(Float8.of(outputDtype), floats, bytes, count);
      return byteSegment;
    }
    if (paired) {
      floatsAt(0, pairs()).copyTo(intSegment, 0);
      floatsAt(pairs(), pairs()).copyTo(oddIntSegment, 0);
      ArrayLoops.canonicalizeNans(ints, pairs());
      ArrayLoops.canonicalizeNans(oddInts, pairs());
      ArrayLoops.joinBfloat16s(ints, oddInts, pairs());
      return intSegment;
    }
    floatsAt(0, count).copyTo(intSegment, 0);
    ArrayLoops.canonicalizeNans(ints, count);
    if (outputDtype == DType.FLOAT32) {
      return intSegment;
    }
    if (outputDtype == DType.BFLOAT16) {
      ArrayLoops.narrowBfloat16s(ints, shorts, count);
    } else {
      floatsAt(0, count).copyFrom(intSegment, 0);
      ArrayLoops.narrowFloat16s(floats, shorts, count);
    }
    return shortSegment;
  }

  private Span floatsAt(int first, int length) {
    return window.point(floatSegment, (long) first * Float.BYTES, length * Float.BYTES);
  }

  private int floatCount() {
    return paired ? 2 * pairs() : count;
  }

  private int pairs() {
    return (count + 1) / 2;
  }

  /** Returns the array into which elements of a dtype are read. */
  private MemorySegment arrayFor(DType dtype) {
    return switch (dtype) {
      case BOOL, INT8, UINT8, FLOAT8_E4M3, FLOAT8_E5M2 -> byteSegment;
      case INT16, UINT16, FLOAT16 -> shortSegment;
      case BFLOAT16 -> paired ? intSegment : shortSegment;
      case INT32, UINT32 -> intSegment;
      case INT64, UINT64 -> longSegment;
      case FLOAT32 -> floatSegment;
      case FLOAT64 -> doubleSegment;
    };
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
