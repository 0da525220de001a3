package io.muster.core.reduce;

import io.muster.core.memory.Span;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;

/**
 * Converts {@code FLOAT16}s. The Vector API cannot, but the JIT compiler makes the processor's
 * vector conversions out of a loop over arrays. That is well worth copying to and from them.
 */
final class Float16s {
  private static final int PER_PASS = 1024;

  private final short[] shorts = new short[PER_PASS];
  private final float[] reals = new float[PER_PASS];

  void widen(Span halves, Span floats) {
    int total = floats.length() / Float.BYTES;
    for (long done = 0; done < total; done += PER_PASS) {
      int count = (int) Math.min(PER_PASS, total - done);
      MemorySegment.copy(
          halves.segment(),
          ValueLayout.JAVA_SHORT_UNALIGNED,
          halves.offset() + done * Short.BYTES,
          shorts,
          0,
          count);
      widen(shorts, reals, count);
      MemorySegment.copy(
          reals,
          0,
          floats.segment(),
          ValueLayout.JAVA_FLOAT_UNALIGNED,
          floats.offset() + done * Float.BYTES,
          count);
    }
  }

  private static void widen(short[] halves, float[] floats, int count) {
    for (int i = 0; i < count; i++) {
      floats[i] = Float.float16ToFloat(halves[i]);
    }
  }

  void narrow(Span floats, Span halves) {
    int total = floats.length() / Float.BYTES;
    for (long done = 0; done < total; done += PER_PASS) {
      int count = (int) Math.min(PER_PASS, total - done);
      MemorySegment.copy(
          floats.segment(),
          ValueLayout.JAVA_FLOAT_UNALIGNED,
          floats.offset() + done * Float.BYTES,
          reals,
          0,
          count);
      narrow(reals, shorts, count);
      MemorySegment.copy(
          shorts,
          0,
          halves.segment(),
          ValueLayout.JAVA_SHORT_UNALIGNED,
          halves.offset() + done * Short.BYTES,
          count);
    }
  }

  private static void narrow(float[] floats, short[] halves, int count) {
    for (int i = 0; i < count; i++) {
      halves[i] = Float.floatToFloat16(floats[i]);
    }
  }
}
