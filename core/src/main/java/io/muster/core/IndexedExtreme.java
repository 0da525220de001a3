package io.muster.core;

import io.muster.core.memory.Elements;
import java.lang.foreign.MemorySegment;
import java.util.function.BiConsumer;

/** The minimum or the maximum of pairs of a value and an index, which have one dtype. */
record IndexedExtreme(DType dtype, boolean isMaximum)
    implements BiConsumer<MemorySegment, MemorySegment> {
  IndexedExtreme {
    if (dtype != DType.INT32
        && dtype != DType.INT64
        && dtype != DType.FLOAT32
        && dtype != DType.FLOAT64) {
      throw new IllegalArgumentException(
          "Values with indices cannot be " + dtype + ". Use INT32, INT64, FLOAT32 or FLOAT64.");
    }
  }

  /** Returns the pair that loses to all others: the worst value, with the highest index. */
  byte[] identity() {
    int width = dtype.byteSize();
    long highest =
        dtype.isFloatingPoint()
            ? Elements.bitsOfReal(dtype, Double.POSITIVE_INFINITY)
            : Long.MAX_VALUE >> (Long.SIZE - Byte.SIZE * width);
    long lowest =
        dtype.isFloatingPoint() ? Elements.bitsOfReal(dtype, Double.NEGATIVE_INFINITY) : ~highest;
    byte[] pair = new byte[2 * width];
    Elements.setInteger(dtype, MemorySegment.ofArray(pair), 0, isMaximum ? lowest : highest);
    Elements.setInteger(dtype, MemorySegment.ofArray(pair), width, highest);
    return pair;
  }

  @Override
  public void accept(MemorySegment left, MemorySegment right) {
    int width = dtype.byteSize();
    for (long at = 0; at < left.byteSize(); at += 2L * width) {
      int order = compare(right, left, at, isMaximum);
      if (order < 0 || (order == 0 && compare(right, left, at + width, false) < 0)) {
        MemorySegment.copy(right, at, left, at, 2L * width);
      }
    }
  }

  /** Compares two numbers so that the one that wins comes first. The two zeros are equal. */
  private int compare(MemorySegment one, MemorySegment other, long at, boolean largestFirst) {
    int sign = largestFirst ? -1 : 1;
    if (!dtype.isFloatingPoint()) {
      return sign
          * Long.compare(Elements.integerAt(dtype, one, at), Elements.integerAt(dtype, other, at));
    }
    double a = Elements.realAt(dtype, one, at);
    double b = Elements.realAt(dtype, other, at);
    return a < b ? -sign : a > b ? sign : Boolean.compare(Double.isNaN(b), Double.isNaN(a));
  }
}
