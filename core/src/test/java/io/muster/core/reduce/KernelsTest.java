package io.muster.core.reduce;

import static io.muster.core.DType.BFLOAT16;
import static io.muster.core.DType.FLOAT16;
import static io.muster.core.DType.FLOAT32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Elements;
import io.muster.core.memory.NativeLibrary;
import io.muster.core.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Every implementation against {@link ScalarKernels}, bit for bit. */
class KernelsTest {
  private static final boolean CI = Boolean.parseBoolean(System.getenv("CI"));

  @Test
  void javaKernelsGiveTheDefinedBits() {
    check("Java", new JavaKernels());
  }

  @Test
  void nativeKernelsGiveThemWithEveryInstructionSetOfThisProcessor() {
    requireLibrary();
    for (NativeLibrary.InstructionSet set : NativeLibrary.instructionSets()) {
      check(set.name(), new NativeKernels(set));
    }
  }

  @Test
  void aarch64KernelsGiveThemUnderEmulation(@TempDir Path folder) throws Exception {
    assumeTrue(
        CI || EmulatedKernels.isInstalled(), "needs gcc-aarch64-linux-gnu and qemu-user-static");
    try (EmulatedKernels kernels = new EmulatedKernels(folder)) {
      check("NEON", kernels);
    }
  }

  @Test
  void nativeCopiesAreExactAtEveryAlignment() {
    requireLibrary();
    Span source = randomSpan(new Random(1), 1000, false);
    for (int to = 0; to <= 64; to++) {
      for (boolean streaming : List.of(false, true)) {
        Span target = allocate(1200);
        NativeLibrary.copy(
            source.segment(), source.offset(), target.segment(), to, 1000, streaming);
        byte[] expected = new byte[1200];
        System.arraycopy(source.toByteArray(), 0, expected, to, 1000);
        assertThat(target.toByteArray()).isEqualTo(expected);
      }
    }
  }

  @Test
  void nativeCodeIsNeverGivenMemoryThatItMayNotTouch() {
    requireLibrary();
    MemorySegment eight = Arena.ofAuto().allocate(8);
    MemorySegment closed;
    try (Arena arena = Arena.ofShared()) {
      closed = arena.allocate(8);
    }
    assertThatThrownBy(() -> NativeLibrary.copy(eight, 1, eight, 0, 8, false))
        .isInstanceOf(IndexOutOfBoundsException.class);
    assertThatThrownBy(() -> NativeLibrary.copy(eight, 0, eight, 1, 8, false))
        .isInstanceOf(IndexOutOfBoundsException.class);
    assertThatThrownBy(() -> NativeLibrary.copy(eight, 0, eight.asReadOnly(), 0, 8, false))
        .isInstanceOf(IndexOutOfBoundsException.class);
    assertThatThrownBy(() -> NativeLibrary.copy(closed, 0, eight, 0, 8, false))
        .isInstanceOf(IllegalStateException.class);
    assertThatThrownBy(() -> NativeLibrary.copy(eight, 0, closed, 0, 8, false))
        .isInstanceOf(IllegalStateException.class);
  }

  @Test
  void bfloat16RoundsToTheNearestEven() {
    assertThat(Elements.narrow(BFLOAT16, 257f)).isEqualTo((short) 0x4380);
    assertThat(Elements.narrow(BFLOAT16, 259f)).isEqualTo((short) 0x4382);
    assertThat(Elements.narrow(BFLOAT16, Float.MAX_VALUE)).isEqualTo((short) 0x7f80);
    assertThat(Elements.narrow(BFLOAT16, Float.intBitsToFloat(0x7f800001)))
        .isEqualTo((short) 0x7fc0);
  }

  private static void requireLibrary() {
    assumeTrue(CI || NativeLibrary.isLoaded(), NativeLibrary.describe());
    assertThat(NativeLibrary.instructionSets()).as(NativeLibrary.describe()).isNotEmpty();
  }

  private static void check(String name, Kernels kernels) {
    for (DType dtype : DType.values()) {
      checkRandomBits(name, kernels, dtype, dtype);
    }
    for (DType half : List.of(FLOAT16, BFLOAT16, DType.FLOAT8_E4M3, DType.FLOAT8_E5M2)) {
      checkRandomBits(name, kernels, half, FLOAT32);
      checkRandomBits(name, kernels, FLOAT32, half);
      checkConversions(name, kernels, half);
    }
  }

  /** Random bits include NaNs with every payload, infinities and denormals. */
  private static void checkRandomBits(String name, Kernels kernels, DType in, DType out) {
    Random random = new Random(in.ordinal());
    for (ReduceOp op : ReduceOp.values()) {
      for (int count : new int[] {0, 1, 7, 64, 65, 255, 256, 257, 513, 1024, 8301}) {
        if (Reducer.isDefined(in, op)) {
          checkOnce(name, kernels, in, out, op, count, random);
        }
      }
    }
  }

  private static void checkOnce(
      String name, Kernels kernels, DType in, DType out, ReduceOp op, int count, Random random) {
    Span[] operands = new Span[random.nextInt(2, 6)];
    int input = random.nextInt(operands.length);
    Arrays.setAll(
        operands,
        i -> randomSpan(random, count * in.byteSize(), i == input && random.nextBoolean()));
    int bytes = count * out.byteSize();
    boolean inPlace = in == out && random.nextBoolean();
    Span output = inPlace ? operands[input] : randomSpan(random, bytes, random.nextBoolean());
    Destination destination = into(output);
    destination.undo.point(allocate(bytes).segment(), 0, random.nextBoolean() ? bytes : 0);
    destination.mirror.point(allocate(bytes).segment(), 0, random.nextBoolean() ? bytes : 0);
    destination.streaming = random.nextBoolean();
    byte[] old = output.toByteArray();
    byte[] expected = ScalarKernels.reduce(in, out, op, operands.length, operands);

    kernels.reduce(in, out, op, operands.length, operands, input, destination);

    String what = "%s: %s of %d %s to %s".formatted(name, op, count, in, out);
    assertHolds(what, output, expected);
    assertHolds(what, destination.undo, Arrays.copyOf(old, destination.undo.length()));
    assertHolds(what, destination.mirror, Arrays.copyOf(expected, destination.mirror.length()));
  }

  /** Every narrow float, and the floats around each tie between two of them. */
  private static void checkConversions(String name, Kernels kernels, DType half) {
    int count = 1 << (Byte.SIZE * half.byteSize());
    Span halves = allocate(count * half.byteSize());
    Span floats = allocate(count * Float.BYTES);
    for (int i = 0; i < count; i++) {
      Elements.setInteger(half, halves.segment(), (long) i * half.byteSize(), i);
    }
    checkConversion(name, kernels, half, halves, FLOAT32, floats);
    float[] all = floats.segment().toArray(ValueLayout.JAVA_FLOAT);
    for (int ulps = -1; ulps <= 1; ulps++) {
      for (int i = 0; i < count; i++) {
        float next = all[(i + 1) % count];
        // Beyond the largest finite one, the step is as the last.
        float tie = all[i] + (!Float.isFinite(next) ? all[i] - all[i - 1] : next - all[i]) / 2;
        floats.segment().setAtIndex(ValueLayout.JAVA_INT, i, Float.floatToRawIntBits(tie) + ulps);
      }
      checkConversion(name, kernels, FLOAT32, floats, half, halves);
    }
  }

  private static void checkConversion(
      String name, Kernels kernels, DType in, Span source, DType out, Span target) {
    Span[] operands = {source};
    kernels.reduce(in, out, ReduceOp.SUM, 1, operands, 0, into(target));
    assertHolds(
        "%s: %s to %s".formatted(name, in, out),
        target,
        ScalarKernels.reduce(in, out, ReduceOp.SUM, 1, operands));
  }

  private static void assertHolds(String what, Span actual, byte[] expected) {
    assertThat(Arrays.mismatch(actual.toByteArray(), expected)).as(what).isEqualTo(-1);
  }

  private static Destination into(Span output) {
    Destination destination = new Destination();
    destination.output.point(output.segment(), output.offset(), output.length());
    return destination;
  }

  private static Span randomSpan(Random random, int length, boolean onHeap) {
    byte[] bytes = new byte[length];
    for (int i = 0; i < length; i++) {
      bytes[i] = (byte) (random.nextBoolean() ? random.nextInt(-1, 1) : random.nextInt());
    }
    MemorySegment memory =
        onHeap
            ? MemorySegment.ofArray(new long[length / Long.BYTES + 2])
            : Arena.ofAuto().allocate(length + 1L);
    // Odd addresses, as in a wrapped buffer.
    Span span = new Span().point(memory, 1, length);
    span.copyFrom(MemorySegment.ofArray(bytes), 0);
    return span;
  }

  private static Span allocate(int length) {
    return new Span().point(Arena.ofAuto().allocate(length, 64), 0, length);
  }
}
