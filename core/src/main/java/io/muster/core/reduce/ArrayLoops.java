package io.muster.core.reduce;

import io.muster.core.ReduceOp;
import io.muster.core.memory.Float8;

/**
 * Loops over the first {@code count} elements of arrays. The JIT compiler makes vector instructions
 * only of a loop without branches or calls, so each type and op has its own. Nor does it where a
 * loop takes a float's bits as an int, so those that work on bits are given arrays of ints.
 *
 * <p>Bitwise ops do not depend on the width of an element, so only bytes have loops for them.
 */
final class ArrayLoops {
  private static final int FLOAT_INFINITY = 0x7f80_0000;
  private static final int FLOAT_NAN = 0x7fc0_0000;
  private static final long DOUBLE_INFINITY = 0x7ff0_0000_0000_0000L;
  private static final long DOUBLE_NAN = 0x7ff8_0000_0000_0000L;
  private static final int UPPER_HALF = 0xffff_0000;

  private ArrayLoops() {}

  static void combine(ReduceOp op, byte[] a, byte[] b, int count) {
    switch (op) {
      case SUM, AVG -> {
        for (int i = 0; i < count; i++) {
          a[i] += b[i];
        }
      }
      case PRODUCT -> {
        for (int i = 0; i < count; i++) {
          a[i] *= b[i];
        }
      }
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = (byte) Math.min(a[i], b[i]);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = (byte) Math.max(a[i], b[i]);
        }
      }
      case BAND -> {
        for (int i = 0; i < count; i++) {
          a[i] &= b[i];
        }
      }
      case BOR -> {
        for (int i = 0; i < count; i++) {
          a[i] |= b[i];
        }
      }
      case BXOR -> {
        for (int i = 0; i < count; i++) {
          a[i] ^= b[i];
        }
      }
    }
  }

  static void combineUnsigned(ReduceOp op, byte[] a, byte[] b, int count) {
    switch (op) {
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = (byte) Math.min(a[i] & 0xff, b[i] & 0xff);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = (byte) Math.max(a[i] & 0xff, b[i] & 0xff);
        }
      }
      case SUM, AVG, PRODUCT, BAND, BOR, BXOR -> combine(op, a, b, count);
    }
  }

  static void combine(ReduceOp op, short[] a, short[] b, int count) {
    switch (op) {
      case SUM, AVG -> {
        for (int i = 0; i < count; i++) {
          a[i] += b[i];
        }
      }
      case PRODUCT -> {
        for (int i = 0; i < count; i++) {
          a[i] *= b[i];
        }
      }
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = (short) Math.min(a[i], b[i]);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = (short) Math.max(a[i], b[i]);
        }
      }
      case BAND, BOR, BXOR -> throw new AssertionError(op);
    }
  }

  static void combineUnsigned(ReduceOp op, short[] a, short[] b, int count) {
    switch (op) {
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = (short) Math.min(a[i] & 0xffff, b[i] & 0xffff);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = (short) Math.max(a[i] & 0xffff, b[i] & 0xffff);
        }
      }
      case SUM, AVG, PRODUCT, BAND, BOR, BXOR -> combine(op, a, b, count);
    }
  }

  static void combine(ReduceOp op, int[] a, int[] b, int count) {
    switch (op) {
      case SUM, AVG -> {
        for (int i = 0; i < count; i++) {
          a[i] += b[i];
        }
      }
      case PRODUCT -> {
        for (int i = 0; i < count; i++) {
          a[i] *= b[i];
        }
      }
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.min(a[i], b[i]);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.max(a[i], b[i]);
        }
      }
      case BAND, BOR, BXOR -> throw new AssertionError(op);
    }
  }

  static void combineUnsigned(ReduceOp op, int[] a, int[] b, int count) {
    switch (op) {
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.min(a[i] ^ Integer.MIN_VALUE, b[i] ^ Integer.MIN_VALUE) ^ Integer.MIN_VALUE;
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.max(a[i] ^ Integer.MIN_VALUE, b[i] ^ Integer.MIN_VALUE) ^ Integer.MIN_VALUE;
        }
      }
      case SUM, AVG, PRODUCT, BAND, BOR, BXOR -> combine(op, a, b, count);
    }
  }

  static void combine(ReduceOp op, long[] a, long[] b, int count) {
    switch (op) {
      case SUM, AVG -> {
        for (int i = 0; i < count; i++) {
          a[i] += b[i];
        }
      }
      case PRODUCT -> {
        for (int i = 0; i < count; i++) {
          a[i] *= b[i];
        }
      }
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.min(a[i], b[i]);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.max(a[i], b[i]);
        }
      }
      case BAND, BOR, BXOR -> throw new AssertionError(op);
    }
  }

  static void combineUnsigned(ReduceOp op, long[] a, long[] b, int count) {
    switch (op) {
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.min(a[i] ^ Long.MIN_VALUE, b[i] ^ Long.MIN_VALUE) ^ Long.MIN_VALUE;
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.max(a[i] ^ Long.MIN_VALUE, b[i] ^ Long.MIN_VALUE) ^ Long.MIN_VALUE;
        }
      }
      case SUM, AVG, PRODUCT, BAND, BOR, BXOR -> combine(op, a, b, count);
    }
  }

  static void combine(ReduceOp op, float[] a, float[] b, int count) {
    switch (op) {
      case SUM, AVG -> {
        for (int i = 0; i < count; i++) {
          a[i] += b[i];
        }
      }
      case PRODUCT -> {
        for (int i = 0; i < count; i++) {
          a[i] *= b[i];
        }
      }
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.min(a[i], b[i]);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.max(a[i], b[i]);
        }
      }
      case BAND, BOR, BXOR -> throw new AssertionError(op);
    }
  }

  static void combine(ReduceOp op, double[] a, double[] b, int count) {
    switch (op) {
      case SUM, AVG -> {
        for (int i = 0; i < count; i++) {
          a[i] += b[i];
        }
      }
      case PRODUCT -> {
        for (int i = 0; i < count; i++) {
          a[i] *= b[i];
        }
      }
      case MIN -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.min(a[i], b[i]);
        }
      }
      case MAX -> {
        for (int i = 0; i < count; i++) {
          a[i] = Math.max(a[i], b[i]);
        }
      }
      case BAND, BOR, BXOR -> throw new AssertionError(op);
    }
  }

  static void divide(float[] values, int divisor, int count) {
    for (int i = 0; i < count; i++) {
      values[i] /= (float) divisor;
    }
  }

  static void divide(double[] values, int divisor, int count) {
    for (int i = 0; i < count; i++) {
      values[i] /= divisor;
    }
  }

  /** Makes every NaN among the bits of floats the canonical one. */
  static void canonicalizeNans(int[] bits, int count) {
    for (int i = 0; i < count; i++) {
      int isNan = (FLOAT_INFINITY - (bits[i] & Integer.MAX_VALUE)) >> 31;
      bits[i] ^= (bits[i] ^ FLOAT_NAN) & isNan;
    }
  }

  /** Makes every NaN among the bits of doubles the canonical one. */
  static void canonicalizeNans(long[] bits, int count) {
    for (int i = 0; i < count; i++) {
      long isNan = (DOUBLE_INFINITY - (bits[i] & Long.MAX_VALUE)) >> 63;
      bits[i] ^= (bits[i] ^ DOUBLE_NAN) & isNan;
    }
  }

  static void normalizeBooleans(byte[] values, int count) {
    for (int i = 0; i < count; i++) {
      values[i] = (byte) ((values[i] | -values[i]) >>> 31);
    }
  }

  static void widenFloat8s(Float8 format, byte[] codes, float[] floats, int count) {
    for (int i = 0; i < count; i++) {
      floats[i] = format.widen(codes[i]);
    }
  }

  static void narrowFloat8s(Float8 format, float[] floats, byte[] codes, int count) {
    for (int i = 0; i < count; i++) {
      codes[i] = format.narrow(floats[i]);
    }
  }

  static void widenFloat16s(short[] halves, float[] floats, int count) {
    for (int i = 0; i < count; i++) {
      floats[i] = Float.float16ToFloat(halves[i]);
    }
  }

  static void narrowFloat16s(float[] floats, short[] halves, int count) {
    for (int i = 0; i < count; i++) {
      halves[i] = Float.floatToFloat16(floats[i]);
    }
  }

  static void widenBfloat16s(short[] halves, int[] bits, int count) {
    for (int i = 0; i < count; i++) {
      bits[i] = halves[i] << 16;
    }
  }

  /** NaNs must be canonical. */
  static void narrowBfloat16s(int[] bits, short[] halves, int count) {
    for (int i = 0; i < count; i++) {
      halves[i] = (short) (roundToBfloat16(bits[i]) >>> 16);
    }
  }

  /** Widens the upper halves of ints into another array, and the lower halves in place. */
  static void splitBfloat16s(int[] pairs, int[] upper, int count) {
    for (int i = 0; i < count; i++) {
      int pair = pairs[i];
      upper[i] = pair & UPPER_HALF;
      pairs[i] = pair << 16;
    }
  }

  /** The reverse of {@link #splitBfloat16s}. NaNs must be canonical. */
  static void joinBfloat16s(int[] lower, int[] upper, int count) {
    for (int i = 0; i < count; i++) {
      lower[i] = (roundToBfloat16(lower[i]) >>> 16) | (roundToBfloat16(upper[i]) & UPPER_HALF);
    }
  }

  /** Returns bits whose upper half is the nearest {@code BFLOAT16}; a tie goes to the even one. */
  private static int roundToBfloat16(int bits) {
    return bits + 0x7fff + ((bits >>> 16) & 1);
  }
}
