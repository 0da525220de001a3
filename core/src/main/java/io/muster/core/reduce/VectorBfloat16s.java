package io.muster.core.reduce;

import static io.muster.core.memory.Segments.offHeap;

import java.lang.foreign.MemorySegment;
import java.nio.ByteOrder;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.ShortVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorShape;
import jdk.incubator.vector.VectorSpecies;

/**
 * Converts {@code BFLOAT16}s on the Vector API, which has no type for them, by working on their
 * bits. Each loop handles the first {@code count} elements, a multiple of {@link #LANES}.
 */
final class VectorBfloat16s {
  private static final VectorSpecies<Integer> INTS = IntVector.SPECIES_PREFERRED;
  private static final VectorSpecies<Short> HALVES =
      VectorSpecies.of(short.class, VectorShape.forBitSize(INTS.vectorBitSize() / 2));
  private static final ByteOrder ORDER = ByteOrder.nativeOrder();

  static final int LANES = INTS.length();

  private static final int INFINITY = Float.floatToRawIntBits(Float.POSITIVE_INFINITY);

  private VectorBfloat16s() {}

  private static IntVector load(MemorySegment halves, long at) {
    return (IntVector)
        ShortVector.fromMemorySegment(HALVES, offHeap(halves), at, ORDER)
            .convertShape(VectorOperators.S2I, INTS, 0);
  }

  private static void store(IntVector bits, MemorySegment halves, long at) {
    ((ShortVector) bits.convertShape(VectorOperators.I2S, HALVES, 0))
        .intoMemorySegment(offHeap(halves), at, ORDER);
  }

  static void widen(MemorySegment halves, long at, MemorySegment floats, long to, int count) {
    for (long i = 0; i < count; i += LANES) {
      load(halves, at + i * Short.BYTES)
          .lanewise(VectorOperators.LSHL, 16)
          .intoMemorySegment(offHeap(floats), to + i * Float.BYTES, ORDER);
    }
  }

  static void narrow(MemorySegment floats, long at, MemorySegment halves, long to, int count) {
    for (long i = 0; i < count; i += LANES) {
      IntVector bits =
          IntVector.fromMemorySegment(INTS, offHeap(floats), at + i * Float.BYTES, ORDER);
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
}
