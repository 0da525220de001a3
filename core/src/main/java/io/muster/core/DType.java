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
  FLOAT64(8);

  private final int byteSize;

  DType(int byteSize) {
    this.byteSize = byteSize;
  }

  /** Returns the bytes that one element takes. */
  public int byteSize() {
    return byteSize;
  }

  /** Returns whether this is one of the four floating-point types. */
  public boolean isFloatingPoint() {
    return this == FLOAT16 || this == BFLOAT16 || this == FLOAT32 || this == FLOAT64;
  }
}
