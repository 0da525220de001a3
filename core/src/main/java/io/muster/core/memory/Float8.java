package io.muster.core.memory;

import io.muster.core.DType;

/** The two formats of 8-bit floats. They convert as PyTorch's do. */
public final class Float8 {
  private static final int SIGN = 0x80;
  private static final int NAN = 0x7f;
  private static final int FLOAT_MANTISSA_BITS = 23;

  /** Beyond the range of both formats. */
  private static final float TOO_LARGE = 0x1p17f;

  private static final Float8 E4M3 = new Float8(3, -6, NAN);
  private static final Float8 E5M2 = new Float8(2, -14, 0x7c);

  private final int mantissaBits;

  /** The exponent of the smallest normal number. */
  private final int minExponent;

  /** The first code that is not finite. An overflow gives it. */
  private final int overflow;

  private final float[] values = new float[256];

  private Float8(int mantissaBits, int minExponent, int overflow) {
    this.mantissaBits = mantissaBits;
    this.minExponent = minExponent;
    this.overflow = overflow;
    for (int code = 0; code < SIGN; code++) {
      int binade = Math.max(0, (code >> mantissaBits) - 1);
      int steps = code - (binade << mantissaBits);
      values[code] =
          code < overflow
              ? Math.scalb((float) steps, binade + minExponent - mantissaBits)
              : code == overflow && code != NAN ? Float.POSITIVE_INFINITY : Float.NaN;
      values[SIGN | code] = -values[code];
    }
  }

  /** Returns the format of {@code FLOAT8_E4M3} or {@code FLOAT8_E5M2}. */
  public static Float8 of(DType dtype) {
    return dtype == DType.FLOAT8_E4M3 ? E4M3 : E5M2;
  }

  public float widen(byte code) {
    return values[code & 0xff];
  }

  /** Returns the nearest code; a tie goes to the even one. */
  public byte narrow(float value) {
    if (Float.isNaN(value)) {
      return NAN;
    }
    float magnitude = Math.min(Math.abs(value), TOO_LARGE);
    int exponent = Math.max(Math.getExponent(magnitude), minExponent);
    // The last place of this float is one step of the format, so adding it rounds to whole steps.
    int anchor =
        (exponent - mantissaBits + FLOAT_MANTISSA_BITS + Float.MAX_EXPONENT) << FLOAT_MANTISSA_BITS;
    int steps = Float.floatToRawIntBits(magnitude + Float.intBitsToFloat(anchor)) - anchor;
    int code = Math.min(((exponent - minExponent) << mantissaBits) + steps, overflow);
    return (byte) (code | ((Float.floatToRawIntBits(value) >>> 24) & SIGN));
  }
}
