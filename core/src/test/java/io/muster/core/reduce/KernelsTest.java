package io.muster.core.reduce;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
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
    new Reducer(kernels).fold(dtype, op, operands, operands.length, out);
    return out.toByteArray();
  }
}
