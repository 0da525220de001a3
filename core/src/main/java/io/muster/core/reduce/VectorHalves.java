package io.muster.core.reduce;

import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/**
 * Converts half floats on the Vector API, which has no type for them, by working on their bits.
 * Each loop handles the first {@code count} elements, a multiple of {@link #LANES}.
 */
final class VectorHalves {
  private static final VectorSpecies<Integer> INTS = IntVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Short> HALVES =
      VectorSpecies.of(short.class, VectorShape.forBitSize(INTS.vectorBitSize() / 2));
  private static final ByteOrder ORDER = ByteOrder.nativeOrder();

  static final int LANES = INTS.length();

  /** The bits that a float's fraction has beyond a FLOAT16's. */
  private static final int EXTRA_BITS = 13;

  // As the bits of floats.
  private static final int EXPONENT_ONE = 1 << 23;
  private static final int BIAS_GAP = (127 - 15) * EXPONENT_ONE;
  private static final int SMALLEST_NORMAL = Float.floatToRawIntBits(0x1p-14f);
  private static final int OVERFLOW = Float.floatToRawIntBits(0x1p16f);
  private static final int INFINITY = Float.floatToRawIntBits(Float.POSITIVE_INFINITY);

  /** Its last place is that of a subnormal FLOAT16, so adding it rounds to one. */
  private static final float ROUNDER = 0.5f;

  private VectorHalves() {}

  private static IntVector load(MemorySegment halves, long at) {
    return (IntVector)
        ShortVector.fromMemorySegment(HALVES, halves, at, ORDER)
            .convertShape(VectorOperators.S2I, INTS, 0);
  }

  private static void store(IntVector bits, MemorySegment halves, long at) {
    ((ShortVector) bits.convertShape(VectorOperators.I2S, HALVES, 0))
        .intoMemorySegment(halves, at, ORDER);
  }

  static void widenBfloat16(
      MemorySegment halves, long at, MemorySegment floats, long to, int count) {
    for (long i = 0; i < count; i += LANES) {
      load(halves, at + i * Short.BYTES)
          .lanewise(VectorOperators.LSHL, 16)
          .intoMemorySegment(floats, to + i * Float.BYTES, ORDER);
    }
  }

  static void narrowBfloat16(
      MemorySegment floats, long at, MemorySegment halves, long to, int count) {
    for (long i = 0; i < count; i += LANES) {
      IntVector bits = IntVector.fromMemorySegment(INTS, floats, at + i * Float.BYTES, ORDER);
      IntVector rounded =
          bits.add(0x7fff)
              .add(bits.lanewise(VectorOperators.LSHR, 16).and(1))
              .lanewise(VectorOperators.LSHR, 16);
      store(
          rounded.blend(
              Elements.BFLOAT16_NAN,
              bits.and(Integer.MAX_VALUE).compare(VectorOperators.GT, INFINITY)),
          halves,
          to + i * Short.BYTES);
    }
  }

  static void widenFloat16(
      MemorySegment halves, long at, MemorySegment floats, long to, int count) {
    for (long i = 0; i < count; i += LANES) {
      IntVector half = load(halves, at + i * Short.BYTES);
      IntVector normal = half.and(0x7fff).lanewise(VectorOperators.LSHL, EXTRA_BITS).add(BIAS_GAP);
      // Given the leading one of the smallest normal number, which is then taken away exactly.
      IntVector subnormal =
          normal.add(EXPONENT_ONE).reinterpretAsFloats().sub(0x1p-14f).reinterpretAsInts();
      normal
          .blend(subnormal, normal.compare(VectorOperators.LT, SMALLEST_NORMAL))
          .blend(normal.or(INFINITY), normal.compare(VectorOperators.GE, OVERFLOW))
          .or(half.and(Integer.MIN_VALUE))
          .intoMemorySegment(floats, to + i * Float.BYTES, ORDER);
    }
  }

  static void narrowFloat16(
      MemorySegment floats, long at, MemorySegment halves, long to, int count) {
    for (long i = 0; i < count; i += LANES) {
      IntVector bits = IntVector.fromMemorySegment(INTS, floats, at + i * Float.BYTES, ORDER);
      IntVector size = bits.and(Integer.MAX_VALUE);
      IntVector normal =
          size.add(0xfff - BIAS_GAP)
              .add(size.lanewise(VectorOperators.LSHR, EXTRA_BITS).and(1))
              .lanewise(VectorOperators.ASHR, EXTRA_BITS)
              .min(0x7c00);
      IntVector subnormal =
          size.reinterpretAsFloats()
              .add(ROUNDER)
              .reinterpretAsInts()
              .sub(Float.floatToRawIntBits(ROUNDER));
      IntVector half =
          normal
              .blend(subnormal, size.compare(VectorOperators.LT, SMALLEST_NORMAL))
              .or(bits.lanewise(VectorOperators.LSHR, 16).and(0x8000))
              .blend(Elements.FLOAT16_NAN, size.compare(VectorOperators.GT, INFINITY));
      store(half, halves, to + i * Short.BYTES);
    }
  }
}
