package io.muster.core.memory;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import io.muster.core.DType;
import java.lang.foreign.MemorySegment;

/** Single elements of any type, at byte offsets. */
public final class Elements {
  private static final short FLOAT16_NAN = 0x7e00;
  private static final short BFLOAT16_NAN = 0x7fc0;

  private Elements() {}

  /** Reads an element of {@code BOOL} or an integer type. A {@code UINT64} keeps its bits. */
  public static long integerAt(DType dtype, MemorySegment memory, long offset) {
    return switch (dtype) {
      case BOOL -> memory.get(JAVA_BYTE, offset) == 0 ? 0 : 1;
      case INT8 -> memory.get(JAVA_BYTE, offset);
      case UINT8 -> Byte.toUnsignedLong(memory.get(JAVA_BYTE, offset));
      case INT16 -> memory.get(JAVA_SHORT_UNALIGNED, offset);
      case INT32 -> memory.get(JAVA_INT_UNALIGNED, offset);
      case UINT16 -> Short.toUnsignedLong(memory.get(JAVA_SHORT_UNALIGNED, offset));
      case UINT32 -> Integer.toUnsignedLong(memory.get(JAVA_INT_UNALIGNED, offset));
      case INT64, UINT64 -> memory.get(JAVA_LONG_UNALIGNED, offset);
      default -> throw new AssertionError(dtype);
    };
  }

  /** Writes the low bits of a value as an element of {@code BOOL} or an integer type. */
  public static void setInteger(DType dtype, MemorySegment memory, long offset, long value) {
    switch (dtype.byteSize()) {
      case 1 -> memory.set(JAVA_BYTE, offset, (byte) value);
      case 2 -> memory.set(JAVA_SHORT_UNALIGNED, offset, (short) value);
      case 4 -> memory.set(JAVA_INT_UNALIGNED, offset, (int) value);
      default -> memory.set(JAVA_LONG_UNALIGNED, offset, value);
    }
  }

  /** Reads an element of a floating-point type. */
  public static double realAt(DType dtype, MemorySegment memory, long offset) {
    return switch (dtype) {
      case FLOAT8_E4M3, FLOAT8_E5M2 -> Float8.of(dtype).widen(memory.get(JAVA_BYTE, offset));
      case FLOAT16, BFLOAT16 -> widen(dtype, memory.get(JAVA_SHORT_UNALIGNED, offset));
      case FLOAT32 -> memory.get(JAVA_FLOAT_UNALIGNED, offset);
      case FLOAT64 -> memory.get(JAVA_DOUBLE_UNALIGNED, offset);
      default -> throw new AssertionError(dtype);
    };
  }

  /**
   * Returns the bits of the nearest element of a floating-point type. Any NaN gives the canonical
   * one.
   */
  public static long bitsOfReal(DType dtype, double value) {
    return switch (dtype) {
      case FLOAT8_E4M3, FLOAT8_E5M2 -> Float8.of(dtype).narrow((float) value);
      case FLOAT16, BFLOAT16 -> narrow(dtype, (float) value);
      case FLOAT32 -> Float.floatToIntBits((float) value);
      case FLOAT64 -> Double.doubleToLongBits(value);
      default -> throw new AssertionError(dtype);
    };
  }

  /** Returns the value of a {@code FLOAT16} or {@code BFLOAT16}. */
  public static float widen(DType dtype, short bits) {
    return dtype == DType.FLOAT16 ? Float.float16ToFloat(bits) : Float.intBitsToFloat(bits << 16);
  }

  /** Returns the nearest {@code FLOAT16} or {@code BFLOAT16}; a tie goes to the even one. */
  public static short narrow(DType dtype, float value) {
    if (Float.isNaN(value)) {
      return dtype == DType.FLOAT16 ? FLOAT16_NAN : BFLOAT16_NAN;
    }
    if (dtype == DType.FLOAT16) {
      return Float.floatToFloat16(value);
    }
    int bits = Float.floatToRawIntBits(value);
    return (short) ((bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16);
  }
}
