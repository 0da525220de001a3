package io.muster.collectives;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.memory.Elements;
import io.muster.core.memory.Span;
import io.muster.core.reduce.Destination;
import io.muster.core.reduce.Reducer;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Reductions over several hosts. */
class HierarchicalReductionTest {
  private static long bytesBetweenHosts(BareRanks ranks, List<Long> hosts) {
    return ranks.dataBytes(frame -> !hosts.get(frame.from()).equals(hosts.get(frame.to())));
  }

  @Test
  void anyPlacementGivesTheSumAndEachHostSendsItOnce() {
    for (int seed = 0; seed < 40; seed++) {
      Random random = new Random(seed);
      int size = 3 + random.nextInt(9);
      List<Long> hosts = new ArrayList<>(List.of(0L, 0L, 1L));
      random.longs(size - 3, 0, 4).forEach(hosts::add);
      Collections.shuffle(hosts, random);
      int count = seed % 4 == 0 ? 1_200_000 : 9000 + random.nextInt(200_000);
      IntCollective sum = new IntCollective(Kind.ALL_REDUCE, size, count, seed);
      String what = "seed " + seed + ", hosts " + hosts;
      try (BareRanks ranks = new BareRanks(hosts, "", seed)) {
        ranks.begin(sum::call);
        if (seed % 8 < 4) {
          int late = random.nextInt(size);
          ranks.runWithout(late);
          assertThat(ranks.hasFramesInLinks(late)).as("%s overflows a queue", what).isFalse();
        }
        assertThat(ranks.finish(false)).as(what).isTrue();
        sum.checkOutputs();
        long otherHosts = hosts.stream().distinct().count() - 1;
        assertThat(bytesBetweenHosts(ranks, hosts))
            .as(what)
            .isEqualTo(2 * otherHosts * count * Integer.BYTES);
      }
    }
  }

  /** The tensors are longer than a window, and the links hold two frames. */
  @Test
  void treesNeverBlockEachOther() {
    for (int seed = 0; seed < 12; seed++) {
      Random random = new Random(seed);
      int size = 10 + random.nextInt(16);
      List<Long> hosts = random.longs(size, 0, 9 + 10L * (seed % 4)).boxed().toList();
      Kind kind = List.of(Kind.ALL_REDUCE, Kind.REDUCE, Kind.REDUCE_SCATTER).get(seed % 3);
      int count = (550_000 + random.nextInt(50_000)) / (kind.dividesInput() ? size : 1);
      IntCollective sum = new IntCollective(kind, size, count, seed);
      String what = "seed " + seed + ", hosts " + hosts;
      try (BareRanks ranks = new BareRanks(hosts, "algorithm=hierarchical_tree", seed)) {
        ranks.sharesMemory = seed >= 6;
        ranks.sharesTensors = seed >= 9;
        ranks.begin(sum::call);
        if (seed % 5 < 2) {
          int late = random.nextInt(size);
          ranks.runWithout(late);
          assertThat(ranks.hasFramesInLinks(late)).as("%s overflows a queue", what).isFalse();
        }
        assertThat(ranks.finish(false)).as(what).isTrue();
        sum.checkOutputs();
      }
    }
  }

  /** No partial sum of these is a half float, and a mean of means would weigh them wrongly. */
  @Test
  void aTreeRoundsAndDividesOnce() {
    int size = 19;
    int count = 30_000;
    Signature signature =
        Signature.whole(Kind.ALL_REDUCE, DType.FLOAT16, count, ReduceOp.AVG, Signature.NO_ROOT);
    List<MemorySegment> tensors =
        IntStream.range(0, size).mapToObj(rank -> halves(count, 1001 + 50 * rank)).toList();
    try (BareRanks ranks = new BareRanks(LongStream.range(0, size).boxed().toList(), "", 0)) {
      ranks.begin(rank -> new BareRanks.Call(signature, tensors.get(rank), tensors.get(rank)));
      assertThat(ranks.finish(false)).isTrue();
    }
    assertThat(tensors).allMatch(tensor -> tensor.mismatch(halves(count, 1451)) == -1);
  }

  private static MemorySegment halves(int count, float value) {
    short[] halves = new short[count];
    Arrays.fill(halves, Float.floatToFloat16(value));
    return Arena.ofAuto().allocateFrom(ValueLayout.JAVA_SHORT, halves);
  }

  /**
   * With all but the first host's ranks alone, the order is still that of the ranks. So the bits
   * must be those of one reduction over all inputs, which the kernels' own tests pin.
   */
  @ParameterizedTest
  @EnumSource
  void twoStepsLoseNoBit(DType dtype) {
    List<Long> hosts = List.of(7L, 7L, 7L, 3L, 5L);
    int count = 1 + (dtype.byteSize() == 2 ? 100_000 : 20_000) / dtype.byteSize();
    for (ReduceOp op : ReduceOp.values()) {
      if (!Reducer.isDefined(dtype, op)) {
        continue;
      }
      Random random = new Random(op.ordinal());
      Span[] data =
          hosts.stream().map(_ -> randomElements(dtype, count, random)).toArray(Span[]::new);
      Destination expected = new Destination();
      expected.reset().point(Arena.ofAuto().allocate(data[0].length()), 0, data[0].length());
      new Reducer().reduce(dtype, op, data, 0, expected);

      Signature signature = Signature.whole(Kind.ALL_REDUCE, dtype, count, op, Signature.NO_ROOT);
      try (BareRanks ranks = new BareRanks(hosts, "", op.ordinal())) {
        ranks.begin(
            rank -> new BareRanks.Call(signature, data[rank].segment(), data[rank].segment()));
        assertThat(ranks.finish(false)).as(op.name()).isTrue();
        assertThat(
                Stream.of(data).map(output -> output.segment().mismatch(expected.output.segment())))
            .as(op.name())
            .containsOnly(-1L);
        if (dtype.isFloatingPoint()) {
          int partialWidth = Math.max(1, Float.BYTES / dtype.byteSize());
          assertThat(bytesBetweenHosts(ranks, hosts))
              .as(op.name())
              .isEqualTo((partialWidth + 1) * 2L * signature.byteSize());
        }
      }
    }
  }

  /** Integers take their whole range. Floating-point numbers are inexact, or special. */
  private static Span randomElements(DType dtype, int count, Random random) {
    double[] specials = {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, 0.0, -0.0};
    Span span = allocate(count * dtype.byteSize());
    ByteBuffer bytes = span.segment().asByteBuffer().order(ByteOrder.nativeOrder());
    while (bytes.hasRemaining()) {
      double real =
          random.nextInt(50) == 0 ? specials[random.nextInt(5)] : random.nextGaussian() * 3;
      switch (dtype) {
        case FLOAT16, BFLOAT16 -> bytes.putShort(Elements.narrow(dtype, (float) real));
        case FLOAT32 -> bytes.putFloat((float) real);
        case FLOAT64 -> bytes.putDouble(real);
        default -> bytes.put((byte) random.nextInt(dtype == DType.BOOL ? 2 : 256));
      }
    }
    return span;
  }

  private static Span allocate(int length) {
    return new Span().point(Arena.ofAuto().allocate(length, 64), 0, length);
  }
}
