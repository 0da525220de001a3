package io.muster.core.reduce;

import static io.muster.core.memory.Segments.offHeap;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.lang.foreign.ValueLayout;

/** One element at a time. These define the results, and finish what does not fill a vector. */
final class PlainKernels implements Kernels {
  @Override
  public void combine(DType dtype, ReduceOp op, Span a, Span b, Span out) {
    combineFrom(0, dtype, op, a, b, out);
  }

  @Override
  public void combineIntoArray(ReduceOp op, float[] array, int first, Span b, int divisor) {
    combineIntoArrayFrom(0, op, array, first, b, divisor);
  }

  @Override
  public void divide(DType dtype, Span data, int divisor) {
    divideFrom(0, dtype, data, divisor);
  }

  @Override
  public void widen(DType dtype, Span halves, Span floats) {
    widenFrom(0, dtype, halves, floats);
  }

  @Override
  public void narrow(DType dtype, Span floats, Span halves) {
    narrowFrom(0, dtype, floats, halves);
  }

  static void widenFrom(int first, DType dtype, Span halves, Span floats) {
    for (long i = first; i < floats.length() / Float.BYTES; i++) {
      short bits =
          offHeap(halves.segment())
              .get(ValueLayout.JAVA_SHORT_UNALIGNED, halves.offset() + i * Short.BYTES);
      offHeap(floats.segment())
          .set(
              JAVA_FLOAT_UNALIGNED, floats.offset() + i * Float.BYTES, Elements.widen(dtype, bits));
    }
  }

  static void narrowFrom(int first, DType dtype, Span floats, Span halves) {
    for (long i = first; i < floats.length() / Float.BYTES; i++) {
      float value =
          offHeap(floats.segment()).get(JAVA_FLOAT_UNALIGNED, floats.offset() + i * Float.BYTES);
      offHeap(halves.segment())
          .set(
              ValueLayout.JAVA_SHORT_UNALIGNED,
              halves.offset() + i * Short.BYTES,
              Elements.narrow(dtype, value));
    }
  }

  static void combineFrom(int start, DType dtype, ReduceOp op, Span a, Span b, Span out) {
    switch (dtype) {
      case FLOAT32 -> floats(start, op, a, b, out);
      case FLOAT64 -> doubles(start, op, a, b, out);
      case BOOL -> integers(start, dtype, logical(op), a, b, out);
      default -> integers(start, dtype, op, a, b, out);
    }
  }

  /** Returns the bitwise operation that {@code op} means on zeroes and ones. */
  static ReduceOp logical(ReduceOp op) {
    return switch (op) {
      case SUM, MAX -> ReduceOp.BOR;
      case PRODUCT, MIN -> ReduceOp.BAND;
      default -> op;
    };
  }

  private static void floats(int start, ReduceOp op, Span a, Span b, Span out) {
    for (int i = start; i < out.length(); i += Float.BYTES) {
      float x = offHeap(a.segment()).get(JAVA_FLOAT_UNALIGNED, a.offset() + i);
      float y = offHeap(b.segment()).get(JAVA_FLOAT_UNALIGNED, b.offset() + i);
      store(out, i, apply(op, x, y));
    }
  }

  static void combineIntoArrayFrom(
      int start, ReduceOp op, float[] array, int first, Span b, int divisor) {
    for (int i = start; i < b.length() / Float.BYTES; i++) {
      float y = offHeap(b.segment()).get(JAVA_FLOAT_UNALIGNED, b.offset() + (long) i * Float.BYTES);
      array[first + i] = canonical(apply(op, array[first + i], y) / divisor);
    }
  }

  private static float apply(ReduceOp op, float x, float y) {
    return switch (op) {
      case PRODUCT -> x * y;
      case MIN -> Math.min(x, y);
      case MAX -> Math.max(x, y);
      default -> x + y;
    };
  }

  private static float canonical(float value) {
    return Float.isNaN(value) ? Float.NaN : value;
  }

  private static void doubles(int start, ReduceOp op, Span a, Span b, Span out) {
    for (int i = start; i < out.length(); i += Double.BYTES) {
      double x = offHeap(a.segment()).get(JAVA_DOUBLE_UNALIGNED, a.offset() + i);
      double y = offHeap(b.segment()).get(JAVA_DOUBLE_UNALIGNED, b.offset() + i);
      double result =
          switch (op) {
            case PRODUCT -> x * y;
            case MIN -> Math.min(x, y);
            case MAX -> Math.max(x, y);
            default -> x + y;
          };
      store(out, i, result);
    }
  }

  private static void integers(int start, DType dtype, ReduceOp op, Span a, Span b, Span out) {
    for (int i = start; i < out.length(); i += dtype.byteSize()) {
      long x = Elements.integerAt(dtype, a.segment(), a.offset() + i);
      long y = Elements.integerAt(dtype, b.segment(), b.offset() + i);
      long result =
          switch (op) {
            case SUM, AVG -> x + y;
            case PRODUCT -> x * y;
            case MIN -> Math.min(x, y);
            case MAX -> Math.max(x, y);
            case BAND -> x & y;
            case BOR -> x | y;
            case BXOR -> x ^ y;
          };
      Elements.setInteger(dtype, out.segment(), out.offset() + i, result);
    }
  }

  static void divideFrom(int start, DType dtype, Span data, int divisor) {
    for (int i = start; i < data.length(); i += dtype.byteSize()) {
      if (dtype == DType.FLOAT32) {
        store(
            data,
            i,
            offHeap(data.segment()).get(JAVA_FLOAT_UNALIGNED, data.offset() + i) / divisor);
      } else {
        store(
            data,
            i,
            offHeap(data.segment()).get(JAVA_DOUBLE_UNALIGNED, data.offset() + i) / divisor);
      }
    }
  }

  private static void store(Span out, int at, float value) {
    offHeap(out.segment()).set(JAVA_FLOAT_UNALIGNED, out.offset() + at, canonical(value));
  }

  private static void store(Span out, int at, double value) {
    offHeap(out.segment())
        .set(JAVA_DOUBLE_UNALIGNED, out.offset() + at, Double.isNaN(value) ? Double.NaN : value);
  }
}
