package io.muster.tests;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Random;

/** Reductions worked out one element at a time, with exact arithmetic and none of Muster's code. */
final class Reference {
  private Reference() {}

  static boolean isDefined(DType dtype, ReduceOp op) {
    return op.name().startsWith("B")
        ? !dtype.isFloatingPoint()
        : op != ReduceOp.AVG || dtype != DType.BOOL;
  }

  /**
   * Returns elements as their raw bits. Integers take their whole range; reals are inexact, or
   * special.
   */
  static long[] randomElements(DType dtype, int count, Random random) {
    double[] specials = {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, 0.0, -0.0};
    long[] elements = new long[count];
    for (int i = 0; i < count; i++) {
      if (dtype.isFloatingPoint()) {
        elements[i] =
            bitsOf(
                dtype,
                random.nextInt(50) == 0
                    ? specials[random.nextInt(specials.length)]
                    : random.nextGaussian() * 3);
        // FLOAT8_E4M3 turns negative infinity into a NaN that is not the canonical one.
        elements[i] = bitsOf(dtype, realOf(dtype, elements[i]));
      } else {
        elements[i] = dtype == DType.BOOL ? random.nextInt(2) : random.nextLong();
      }
    }
    return elements;
  }

  static byte[] toBytes(DType dtype, long[] elements) {
    ByteBuffer bytes =
        ByteBuffer.allocate(elements.length * dtype.byteSize()).order(ByteOrder.nativeOrder());
    for (long element : elements) {
      switch (dtype.byteSize()) {
        case 1 -> bytes.put((byte) element);
        case 2 -> bytes.putShort((short) element);
        case 4 -> bytes.putInt((int) element);
        default -> bytes.putLong(element);
      }
    }
    return bytes.array();
  }

  static long[] reduce(DType dtype, ReduceOp op, List<long[]> inputs) {
    long[] result = new long[inputs.getFirst().length];
    for (int i = 0; i < result.length; i++) {
      long[] column = new long[inputs.size()];
      for (int rank = 0; rank < column.length; rank++) {
        column[rank] = inputs.get(rank)[i];
      }
      result[i] =
          dtype.isFloatingPoint()
              ? reduceReals(dtype, op, column)
              : reduceIntegers(dtype, op, column);
    }
    return result;
  }

  private static long reduceIntegers(DType dtype, ReduceOp op, long[] column) {
    BigInteger total = integerOf(dtype, column[0]);
    for (int rank = 1; rank < column.length; rank++) {
      BigInteger next = integerOf(dtype, column[rank]);
      total =
          switch (op) {
            case SUM, AVG -> total.add(next);
            case PRODUCT -> total.multiply(next);
            case MIN -> total.min(next);
            case MAX -> total.max(next);
            case BAND -> total.and(next);
            case BOR -> total.or(next);
            case BXOR -> total.xor(next);
          };
    }
    total = op == ReduceOp.AVG ? total.divide(BigInteger.valueOf(column.length)) : total;
    return dtype == DType.BOOL ? total.signum() : total.longValue();
  }

  private static BigInteger integerOf(DType dtype, long bits) {
    int unused = 64 - 8 * dtype.byteSize();
    return dtype.name().startsWith("U")
        ? new BigInteger(Long.toUnsignedString(bits << unused >>> unused))
        : BigInteger.valueOf(bits << unused >> unused);
  }

  /** A double has over twice a float's digits, so rounding each double step to float is exact. */
  private static long reduceReals(DType dtype, ReduceOp op, long[] column) {
    double total = realOf(dtype, column[0]);
    for (int rank = 1; rank < column.length; rank++) {
      double next = realOf(dtype, column[rank]);
      total =
          op == ReduceOp.MIN
              ? Math.min(total, next)
              : op == ReduceOp.MAX
                  ? Math.max(total, next)
                  : op == ReduceOp.PRODUCT ? total * next : total + next;
      total = dtype == DType.FLOAT64 ? total : (float) total;
    }
    return bitsOf(dtype, op == ReduceOp.AVG ? total / column.length : total);
  }

  private static double realOf(DType dtype, long bits) {
    return switch (dtype) {
      case FLOAT8_E5M2 -> Float.float16ToFloat((short) (bits << 8));
      case FLOAT8_E4M3 ->
          (bits & 0x7f) == 0x7f
              ? Double.NaN
              : ((bits & 0x80) == 0 ? 1 : -1) * magnitudeOf(dtype, (int) bits & 0x7f);
      case FLOAT16 -> Float.float16ToFloat((short) bits);
      case BFLOAT16 -> Float.intBitsToFloat((int) bits << 16);
      case FLOAT32 -> Float.intBitsToFloat((int) bits);
      default -> Double.longBitsToDouble(bits);
    };
  }

  private static long bitsOf(DType dtype, double value) {
    return switch (dtype) {
      case FLOAT8_E4M3, FLOAT8_E5M2 -> nearestFloat8(dtype, (float) value);
      case FLOAT16 -> Double.isNaN(value) ? 0x7e00 : Float.floatToFloat16((float) value);
      case BFLOAT16 -> {
        double step = Math.ulp((float) value) * 65536.0;
        yield Float.floatToIntBits(
                (float) (Double.isFinite(step) ? Math.rint((float) value / step) * step : value))
            >> 16;
      }
      case FLOAT32 -> Float.floatToIntBits((float) value);
      default -> Double.doubleToLongBits(value);
    };
  }

  /** Returns what a code without its sign would mean if no code were special. */
  private static double magnitudeOf(DType dtype, int code) {
    int steps = dtype == DType.FLOAT8_E4M3 ? 8 : 4;
    double smallestNormal = dtype == DType.FLOAT8_E4M3 ? 0x1p-6 : 0x1p-14;
    double fraction = (double) (code % steps) / steps;
    return smallestNormal * (code < steps ? fraction : Math.scalb(1 + fraction, code / steps - 1));
  }

  /** Searches the codes up to the first that is not finite. */
  private static long nearestFloat8(DType dtype, float value) {
    int code = 0;
    for (; code < (dtype == DType.FLOAT8_E4M3 ? 0x7f : 0x7c); code++) {
      double tie = (magnitudeOf(dtype, code) + magnitudeOf(dtype, code + 1)) / 2;
      if (Math.abs(value) < tie || (Math.abs(value) == tie && code % 2 == 0)) {
        break;
      }
    }
    return Float.isNaN(value) ? 0x7f : code | (Math.copySign(1, value) < 0 ? 0x80 : 0);
  }

  /** Returns the element with which an exclusive scan starts. */
  static long identity(DType dtype, ReduceOp op) {
    if (dtype.isFloatingPoint()) {
      double largest = dtype == DType.FLOAT8_E4M3 ? 448 : Double.POSITIVE_INFINITY;
      return bitsOf(
          dtype,
          op == ReduceOp.MIN
              ? largest
              : op == ReduceOp.MAX ? -largest : op == ReduceOp.SUM ? 0 : 1);
    }
    long signBit = 1L << (8 * dtype.byteSize() - 1);
    List<Long> extremes =
        dtype == DType.BOOL ? List.of(0L, 1L) : List.of(0L, 1L, -1L, signBit, ~signBit);
    // It is the one that changes none of them.
    return extremes.stream()
        .filter(
            candidate ->
                extremes.stream()
                    .allMatch(
                        other ->
                            integerOf(
                                    dtype, reduceIntegers(dtype, op, new long[] {candidate, other}))
                                .equals(integerOf(dtype, other))))
        .findFirst()
        .orElseThrow();
  }
}
