package io.muster.core;

/** The type of a tensor's elements. Elements are stored in the machine's byte order. */
public enum DType {
  /** One byte: zero is false, anything else is true. */
  BOOL(1),
  INT8(1),
  UINT8(1),
  INT16(2),
  INT32(4),
  INT64(8),
  /** IEEE 754 half precision. */
  FLOAT16(2),
  /** The upper half of a {@code float}. */
  BFLOAT16(2),
  FLOAT32(4),
  FLOAT64(8),
  /**
   * Four bits of exponent and three of mantissa, as PyTorch's {@code float8_e4m3fn}. It has no
   * infinity: what rounds to more than 448 becomes NaN.
   */
  FLOAT8_E4M3(1),
  /** The upper half of a {@link #FLOAT16}, as PyTorch's {@code float8_e5m2}. */
  FLOAT8_E5M2(1),
  UINT16(2),
  UINT32(4),
  UINT64(8);

  private final int byteSize;

  DType(int byteSize) {
    this.byteSize = byteSize;
  }

  /** Returns the bytes that one element takes. */
  public int byteSize() {
    return byteSize;
  }

  /** Returns whether this is a floating-point type. */
  public boolean isFloatingPoint() {
    return switch (this) {
      case FLOAT8_E4M3, FLOAT8_E5M2, FLOAT16, BFLOAT16, FLOAT32, FLOAT64 -> true;
      case BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64 -> false;
    };
  }
}
