package io.muster.core.reduce;

import static io.muster.core.memory.Segments.offHeap;
import static jdk.incubator.vector.VectorOperators.NE;
import static jdk.incubator.vector.VectorOperators.UMAX;
import static jdk.incubator.vector.VectorOperators.UMIN;
import static jdk.incubator.vector.VectorOperators.XOR;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.ByteVector;
import jdk.incubator.vector.DoubleVector;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.LongVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorSpecies;

/**
 * Kernels on the Vector API. Each lane type has a loop of its own, because the JIT compiler emits
 * vector instructions only where the species and the operator are constants. The loops take
 * segments rather than spans, whose fields they would reload after every store.
 */
final class VectorKernels implements Kernels {
  private static final VectorSpecies<Byte> BYTES = ByteVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Short> SHORTS = ShortVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Integer> INTS = IntVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Long> LONGS = LongVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Float> FLOATS = FloatVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Double> DOUBLES = DoubleVector.SPECIES_PREFERRED;
  private static final int WIDTH = BYTES.vectorByteSize();
  private static final ByteOrder ORDER = ByteOrder.nativeOrder();

  private final Float16s float16s = new Float16s();

  private VectorKernels() {}

  /** Has the interface as its type, so that verifying a caller does not load this class. */
  static Kernels create() {
    return new VectorKernels();
  }

  @Override
  public void combine(DType dtype, ReduceOp op, Span a, Span b, Span out) {
    int end = out.length() & -WIDTH;
    if (end > 0) {
      combineVectors(
          dtype,
          op,
          a.segment(),
          a.offset(),
          b.segment(),
          b.offset(),
          out.segment(),
          out.offset(),
          end);
    }
    PlainKernels.combineFrom(end, dtype, op, a, b, out);
  }

  private static void combineVectors(
      DType dtype,
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    if (dtype == DType.BOOL) {
      booleans(PlainKernels.logical(op), a, aAt, b, bAt, out, outAt, end);
    } else if (op == ReduceOp.BAND || op == ReduceOp.BOR || op == ReduceOp.BXOR) {
      bits(op, a, aAt, b, bAt, out, outAt, end);
    } else {
      switch (dtype) {
        case INT8 -> bytes(op, a, aAt, b, bAt, out, outAt, end);
        case UINT8 -> unsignedBytes(op, a, aAt, b, bAt, out, outAt, end);
        case INT16 -> shorts(op, a, aAt, b, bAt, out, outAt, end);
        case INT32 -> ints(op, a, aAt, b, bAt, out, outAt, end);
        case INT64 -> longs(op, a, aAt, b, bAt, out, outAt, end);
        case FLOAT32 -> floats(op, a, aAt, b, bAt, out, outAt, end);
        case FLOAT64 -> doubles(op, a, aAt, b, bAt, out, outAt, end);
        default -> throw new AssertionError(dtype);
      }
    }
  }

  @Override
  public void combineIntoArray(ReduceOp op, float[] array, int first, Span b, int divisor) {
    int count = FLOATS.loopBound(b.length() / Float.BYTES);
    floatsInArray(op, array, first, b.segment(), b.offset(), divisor, count);
    PlainKernels.combineIntoArrayFrom(count, op, array, first, b, divisor);
  }

  @Override
  public void divide(DType dtype, Span data, int divisor) {
    int end = data.length() & -WIDTH;
    for (int i = 0; i < end; i += WIDTH) {
      long at = data.offset() + i;
      if (dtype == DType.FLOAT32) {
        FloatVector.fromMemorySegment(FLOATS, offHeap(data.segment()), at, ORDER)
            .div((float) divisor)
            .intoMemorySegment(offHeap(data.segment()), at, ORDER);
      } else {
        DoubleVector.fromMemorySegment(DOUBLES, offHeap(data.segment()), at, ORDER)
            .div(divisor)
            .intoMemorySegment(offHeap(data.segment()), at, ORDER);
      }
    }
    PlainKernels.divideFrom(end, dtype, data, divisor);
  }

  @Override
  public void widen(DType dtype, Span halves, Span floats) {
    if (dtype == DType.FLOAT16) {
      float16s.widen(halves, floats);
      return;
    }
    int count = (floats.length() / Float.BYTES) & -VectorBfloat16s.LANES;
    VectorBfloat16s.widen(
        halves.segment(), halves.offset(), floats.segment(), floats.offset(), count);
    PlainKernels.widenFrom(count, dtype, halves, floats);
  }

  @Override
  public void narrow(DType dtype, Span floats, Span halves) {
    if (dtype == DType.FLOAT16) {
      float16s.narrow(floats, halves);
      return;
    }
    int count = (floats.length() / Float.BYTES) & -VectorBfloat16s.LANES;
    VectorBfloat16s.narrow(
        floats.segment(), floats.offset(), halves.segment(), halves.offset(), count);
    PlainKernels.narrowFrom(count, dtype, floats, halves);
  }

  private static void booleans(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    ByteVector one = ByteVector.broadcast(BYTES, (byte) 1);
    for (int i = 0; i < end; i += WIDTH) {
      ByteVector x =
          ByteVector.fromMemorySegment(BYTES, offHeap(a), aAt + i, ORDER).lanewise(UMIN, one);
      ByteVector y =
          ByteVector.fromMemorySegment(BYTES, offHeap(b), bAt + i, ORDER).lanewise(UMIN, one);
      ByteVector result =
          op == ReduceOp.BAND ? x.and(y) : op == ReduceOp.BOR ? x.or(y) : x.lanewise(XOR, y);
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void bits(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      ByteVector x = ByteVector.fromMemorySegment(BYTES, offHeap(a), aAt + i, ORDER);
      ByteVector y = ByteVector.fromMemorySegment(BYTES, offHeap(b), bAt + i, ORDER);
      ByteVector result =
          op == ReduceOp.BAND ? x.and(y) : op == ReduceOp.BOR ? x.or(y) : x.lanewise(XOR, y);
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void bytes(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      ByteVector x = ByteVector.fromMemorySegment(BYTES, offHeap(a), aAt + i, ORDER);
      ByteVector y = ByteVector.fromMemorySegment(BYTES, offHeap(b), bAt + i, ORDER);
      ByteVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> x.add(y);
          };
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void unsignedBytes(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      ByteVector x = ByteVector.fromMemorySegment(BYTES, offHeap(a), aAt + i, ORDER);
      ByteVector y = ByteVector.fromMemorySegment(BYTES, offHeap(b), bAt + i, ORDER);
      ByteVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.lanewise(UMIN, y);
            case MAX -> x.lanewise(UMAX, y);
            default -> x.add(y);
          };
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void shorts(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      ShortVector x = ShortVector.fromMemorySegment(SHORTS, offHeap(a), aAt + i, ORDER);
      ShortVector y = ShortVector.fromMemorySegment(SHORTS, offHeap(b), bAt + i, ORDER);
      ShortVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> x.add(y);
          };
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void ints(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      IntVector x = IntVector.fromMemorySegment(INTS, offHeap(a), aAt + i, ORDER);
      IntVector y = IntVector.fromMemorySegment(INTS, offHeap(b), bAt + i, ORDER);
      IntVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> x.add(y);
          };
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void longs(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      LongVector x = LongVector.fromMemorySegment(LONGS, offHeap(a), aAt + i, ORDER);
      LongVector y = LongVector.fromMemorySegment(LONGS, offHeap(b), bAt + i, ORDER);
      LongVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> x.add(y);
          };
      result.intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void floats(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      FloatVector x = FloatVector.fromMemorySegment(FLOATS, offHeap(a), aAt + i, ORDER);
      FloatVector y = FloatVector.fromMemorySegment(FLOATS, offHeap(b), bAt + i, ORDER);
      FloatVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> x.add(y);
          };
      result
          .blend(Float.NaN, result.compare(NE, result))
          .intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }

  private static void floatsInArray(
      ReduceOp op, float[] array, int first, MemorySegment b, long bAt, int divisor, int count) {
    for (int i = 0; i < count; i += FLOATS.length()) {
      FloatVector x = FloatVector.fromArray(FLOATS, array, first + i);
      FloatVector y =
          FloatVector.fromMemorySegment(FLOATS, offHeap(b), bAt + (long) i * Float.BYTES, ORDER);
      FloatVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> divisor == 1 ? x.add(y) : x.add(y).div((float) divisor);
          };
      result.blend(Float.NaN, result.compare(NE, result)).intoArray(array, first + i);
    }
  }

  private static void doubles(
      ReduceOp op,
      MemorySegment a,
      long aAt,
      MemorySegment b,
      long bAt,
      MemorySegment out,
      long outAt,
      int end) {
    for (int i = 0; i < end; i += WIDTH) {
      DoubleVector x = DoubleVector.fromMemorySegment(DOUBLES, offHeap(a), aAt + i, ORDER);
      DoubleVector y = DoubleVector.fromMemorySegment(DOUBLES, offHeap(b), bAt + i, ORDER);
      DoubleVector result =
          switch (op) {
            case PRODUCT -> x.mul(y);
            case MIN -> x.min(y);
            case MAX -> x.max(y);
            default -> x.add(y);
          };
      result
          .blend(Double.NaN, result.compare(NE, result))
          .intoMemorySegment(offHeap(out), outAt + i, ORDER);
    }
  }
}
