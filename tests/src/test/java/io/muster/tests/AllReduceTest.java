package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import io.muster.transport.Frame;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.SortedSet;
import java.util.TreeSet;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class AllReduceTest {
  private static final int FRAME = Frame.MAX_PAYLOAD_BYTES;

  /**
   * Inputs repeat with this prime period, so the reference is cheap and yet a misplaced piece
   * shows.
   */
  private static final int PERIOD = 509;

  static Stream<Arguments> groups() {
    return Stream.concat(
        Stream.of(1, 2, 3, 4, 5, 8).map(size -> Arguments.of(Transport.AUTO, size)),
        Stream.of(
            Arguments.of(Transport.IPC, 3),
            Arguments.of(Transport.TCP, 2),
            Arguments.of(Transport.TCP, 3)));
  }

  /**
   * Every length at which the cutting or the algorithm changes; each is tried one element either
   * side too.
   */
  private static SortedSet<Integer> counts(DType dtype, int size) {
    SortedSet<Integer> counts = new TreeSet<>(List.of(0, 1, 2));
    int exchanged = 64 * 1024 / Math.max(2, size - 1);
    for (int bytes :
        new int[] {
          64,
          4096,
          4096 * size,
          8192,
          16384,
          65536,
          FRAME,
          exchanged,
          FRAME * size,
          2 * FRAME * size
        }) {
      int count = bytes / dtype.byteSize();
      counts.addAll(List.of(count - 1, count, count + 1));
    }
    return counts;
  }

  @ParameterizedTest
  @MethodSource("groups")
  void equalsTheReference(Transport transport, int size) {
    LocalRanks.threads(
        size,
        options -> options.transport(transport),
        group -> {
          for (DType dtype : DType.values()) {
            for (ReduceOp op : ReduceOp.values()) {
              if (Reference.isDefined(dtype, op)) {
                checkCounts(group, dtype, op, counts(dtype, size));
              }
            }
          }
        });
  }

  /** Above eight ranks, links open lazily and the commit barrier takes two steps. */
  @ParameterizedTest
  @ValueSource(ints = {2, 3, 9, 17})
  void longTensorsAndLargeGroups(int size) {
    LocalRanks.threads(
        size,
        group -> checkCounts(group, DType.FLOAT32, ReduceOp.SUM, List.of(0, 1, 5000, 1_000_003)));
  }

  private static void checkCounts(
      ProcessGroup group, DType dtype, ReduceOp op, Collection<Integer> counts) {
    long seed = 100L * dtype.ordinal() + op.ordinal();
    Random random = new Random(seed);
    List<long[]> inputs =
        Stream.generate(() -> Reference.randomElements(dtype, PERIOD, random))
            .limit(group.size())
            .toList();
    int most = Collections.max(counts) * dtype.byteSize();
    MemorySegment own = repeat(Reference.toBytes(dtype, inputs.get(group.rank())), most);
    MemorySegment expected =
        repeat(Reference.toBytes(dtype, Reference.reduce(dtype, op, inputs)), most);

    try (Tensor offHeap = Tensor.allocate(DType.INT8, 2L * most + 2)) {
      // A float[] has a kernel of its own, but only for FLOAT32s that coincide with its elements.
      MemorySegment array = MemorySegment.ofArray(new float[most / 2 + 2]);
      for (MemorySegment memory :
          List.of(array.asSlice(op == ReduceOp.MIN ? 1 : 4), offHeap.segment())) {
        for (int count : counts) {
          int bytes = count * dtype.byteSize();
          boolean inPlace = random.nextBoolean();
          MemorySegment in = memory.asSlice(0, bytes).copyFrom(own.asSlice(0, bytes));
          MemorySegment out = inPlace ? in : memory.asSlice(bytes, bytes).fill((byte) 0x55);
          MemorySegment guard = memory.asSlice(inPlace ? bytes : 2L * bytes, 1).fill((byte) 0x77);

          Outcome outcome = group.allReduce(Tensor.wrap(in, dtype), Tensor.wrap(out, dtype), op);

          Supplier<String> call =
              () ->
                  "%s of %d x %s, in place %s, off-heap %s, seed %d"
                      .formatted(op, count, dtype, inPlace, memory.isNative(), seed);
          assertThat(out.mismatch(expected.asSlice(0, bytes))).as(call).isEqualTo(-1);
          assertThat(inPlace || in.mismatch(own.asSlice(0, bytes)) == -1).as(call).isTrue();
          assertThat(guard.get(ValueLayout.JAVA_BYTE, 0)).as(call).isEqualTo((byte) 0x77);
          assertThat(outcome.contributors()).hasSize(group.size());
        }
      }
    }
  }

  private static MemorySegment repeat(byte[] period, int length) {
    byte[] bytes = new byte[length];
    for (int at = 0; at < length; at += period.length) {
      System.arraycopy(period, 0, bytes, at, Math.min(period.length, length - at));
    }
    return MemorySegment.ofArray(bytes);
  }

  @Test
  void knownValues() {
    LocalRanks.threads(
        4,
        group -> {
          int rank = group.rank();
          float[] min = {new float[] {1, Float.NaN, 3, 4}[rank]};
          group.allReduce(Tensor.of(min), ReduceOp.MIN);
          assertThat(min[0]).isNaN();

          byte[] flags = {(byte) (rank * 64), 0, 1};
          group.allReduce(Tensor.wrap(MemorySegment.ofArray(flags), DType.BOOL), ReduceOp.SUM);
          assertThat(flags).containsExactly(1, 0, 1);

          // Rounded after each addition, this would stay at 2048.
          Tensor half =
              Tensor.wrap(
                  MemorySegment.ofArray(
                      new short[] {Float.floatToFloat16(rank == 0 ? 2048 : 0.75f)}),
                  DType.FLOAT16);
          group.allReduce(half, ReduceOp.SUM);
          assertThat(half.getDouble(0)).isEqualTo(2050);

          long[] mean = {Long.MAX_VALUE, Long.MIN_VALUE, -rank};
          group.allReduce(Tensor.of(mean), ReduceOp.AVG);
          assertThat(mean).containsExactly(Long.MAX_VALUE, Long.MIN_VALUE, -1);
        });
  }

  @Test
  @Tag("slow")
  void moreElementsThanAnIntCanCount() {
    long count = (1L << 31) + 12_345;
    LocalRanks.threads(
        2,
        group -> {
          try (Tensor data = Tensor.allocate(DType.INT8, count)) {
            data.segment().fill((byte) (group.rank() + 1));
            data.segment().set(ValueLayout.JAVA_BYTE, count - 1, (byte) 20);
            group.allReduce(data, ReduceOp.SUM);
            assertThat(LongStream.range(0, count - 1).allMatch(i -> data.getLong(i) == 3)).isTrue();
            assertThat(data.getLong(count - 1)).isEqualTo(40);

            if (group.rank() == 0) {
              data.segment().set(ValueLayout.JAVA_BYTE, count - 1, (byte) 7);
              group.send(data, 1);
            } else {
              assertThat(group.recv(data, 0).count()).isEqualTo(count);
            }
            assertThat(data.getLong(count - 1)).isEqualTo(7);
          }
        });
  }
}
