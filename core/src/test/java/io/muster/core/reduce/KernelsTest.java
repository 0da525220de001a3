package io.muster.core.reduce;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class KernelsTest {
  /** Random bits include NaNs with every payload, infinities and denormals. */
  @ParameterizedTest
  @EnumSource(DType.class)
  void vectorAndPlainKernelsGiveTheSameBits(DType dtype) {
    assertThat(Kernels.best()).isInstanceOf(VectorKernels.class);
    Random random = new Random(dtype.ordinal());
    for (ReduceOp op : ReduceOp.values()) {
      if (catchThrowable(() -> Reducer.check(dtype, op)) != null) {
        continue;
      }
      for (int count : new int[] {0, 1, 7, 64, 65, 3001}) {
        Span[] operands = new Span[3];
        Arrays.setAll(operands, _ -> randomSpan(random, count * dtype.byteSize()));
        assertThat(fold(Kernels.best(), dtype, op, operands))
            .as("%s of %d", op, count)
            .isEqualTo(fold(new PlainKernels(), dtype, op, operands));
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"SUM", "AVG", "PRODUCT", "MIN", "MAX"})
  void foldingIntoAnArrayGivesTheSameBitsFromEveryPlace(ReduceOp op) {
    Random random = new Random(op.ordinal());
    int count = 3001;
    for (int ranks = 2; ranks <= 5; ranks++) {
      Span[] operands = new Span[ranks];
      Arrays.setAll(operands, _ -> randomSpan(random, count * Float.BYTES));
      byte[] expected = fold(new PlainKernels(), DType.FLOAT32, op, operands);
      for (int self = 0; self < ranks; self++) {
        for (Kernels kernels : List.of(Kernels.best(), new PlainKernels())) {
          float[] array = new float[1 + count];
          Span part = new Span().point(MemorySegment.ofArray(array), Float.BYTES, expected.length);
          operands[self].copyTo(part.segment(), part.offset());
          new Reducer(() -> kernels)
              .foldIntoArray(op, operands, self, array, 1, Span.allocate(expected.length));
          assertThat(part.toByteArray()).as("%d of %d", self, ranks).isEqualTo(expected);
        }
      }
    }
  }

  /** Every half float, and the floats around each tie between two of them. */
  @ParameterizedTest
  @EnumSource(names = {"FLOAT16", "BFLOAT16"})
  void vectorConversionsAreExact(DType dtype) {
    int count = 1 << 16;
    Span halves = Span.allocate(count * Short.BYTES);
    Span floats = Span.allocate(count * Float.BYTES);
    for (int i = 0; i < count; i++) {
      halves.segment().setAtIndex(ValueLayout.JAVA_SHORT, i, (short) i);
    }
    Kernels.best().widen(dtype, halves, floats);
    float[] all = floats.segment().toArray(ValueLayout.JAVA_FLOAT);
    for (int i = 0; i < count; i++) {
      assertThat(Float.compare(all[i], Elements.widen(dtype, (short) i))).as("%x", i).isZero();
    }
    for (int ulps = -1; ulps <= 1; ulps++) {
      for (int i = 0; i < count; i++) {
        float next = all[(i + 1) % count];
        // Beyond the largest finite one, the step is as the last.
        float tie = all[i] + (Float.isInfinite(next) ? all[i] - all[i - 1] : next - all[i]) / 2;
        floats
            .segment()
            .setAtIndex(
                ValueLayout.JAVA_INT,
                i,
                Float.floatToIntBits(Float.intBitsToFloat(Float.floatToRawIntBits(tie) + ulps)));
      }
      Kernels.best().narrow(dtype, floats, halves);
      byte[] vector = halves.toByteArray();
      new PlainKernels().narrow(dtype, floats, halves);
      assertThat(Arrays.mismatch(vector, halves.toByteArray())).isEqualTo(-1);
    }
  }

  @Test
  void bfloat16RoundsToTheNearestEven() {
    assertThat(Elements.narrow(DType.BFLOAT16, 257f)).isEqualTo((short) 0x4380);
    assertThat(Elements.narrow(DType.BFLOAT16, 259f)).isEqualTo((short) 0x4382);
    assertThat(Elements.narrow(DType.BFLOAT16, Float.MAX_VALUE)).isEqualTo((short) 0x7f80);
    assertThat(Elements.narrow(DType.BFLOAT16, Float.intBitsToFloat(0x7f800001)))
        .isEqualTo((short) 0x7fc0);
  }

  private static Span randomSpan(Random random, int length) {
    byte[] bytes = new byte[length];
    for (int i = 0; i < length; i++) {
      bytes[i] = (byte) (random.nextBoolean() ? random.nextInt(-1, 1) : random.nextInt());
    }
    // Odd addresses, as in a wrapped buffer.
    Span span = new Span().point(Arena.ofAuto().allocate(length + 1L), 1, length);
    span.copyFrom(MemorySegment.ofArray(bytes), 0);
    return span;
  }

  private static byte[] fold(Kernels kernels, DType dtype, ReduceOp op, Span[] operands) {
    Span out = Span.allocate(operands[0].length());
    new Reducer(() -> kernels).fold(dtype, op, operands, operands.length, out);
    return out.toByteArray();
  }
}
