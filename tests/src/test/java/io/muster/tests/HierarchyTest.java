package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Ranks;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** All-reduce when hosts hold several ranks. */
class HierarchyTest {
  @Test
  void anyPlacementGivesTheSumAndEachHostSendsItOnce() {
    for (int seed = 0; seed < 40; seed++) {
      Random random = new Random(seed);
      int size = 3 + random.nextInt(9);
      List<Long> hosts = new ArrayList<>(List.of(0L, 0L, 1L));
      random.longs(size - 3, 0, 4).forEach(hosts::add);
      Collections.shuffle(hosts, random);
      Exercise sum =
          Exercise.allReduce(seed % 4 == 0 ? 1_200_000 : 9000 + random.nextInt(200_000), seed);
      int[][] outputs = new int[size][];
      BareRanks ranks = BareRanks.of(sum, hosts, random, outputs);
      if (seed % 8 < 4) {
        ranks.runWithout(random.nextInt(size));
      }

      String what = "seed " + seed + ", hosts " + hosts;
      assertThat(ranks.finish(false)).as(what).isTrue();
      int[] expected = sum.expected(0, Ranks.where(size, _ -> true));
      assertThat(Stream.of(outputs).allMatch(output -> Arrays.equals(output, expected)))
          .as(what)
          .isTrue();
      long otherHosts = hosts.stream().distinct().count() - 1;
      assertThat(ranks.bytesBetweenHosts())
          .as(what)
          .isEqualTo(2 * otherHosts * sum.count() * Integer.BYTES);
    }
  }

  /** With all but the first host's ranks alone, the order is still that of the ranks. */
  @ParameterizedTest
  @EnumSource
  void twoStepsLoseNoBit(DType dtype) {
    List<Long> hosts = List.of(7L, 7L, 7L, 3L, 5L);
    for (ReduceOp op : ReduceOp.values()) {
      if (!Reference.isDefined(dtype, op)) {
        continue;
      }
      Random random = new Random(op.ordinal());
      int count = 1 + (dtype.byteSize() == 2 ? 100_000 : 20_000) / dtype.byteSize();
      List<long[]> inputs =
          hosts.stream().map(_ -> Reference.randomElements(dtype, count, random)).toList();
      List<byte[]> data = inputs.stream().map(input -> Reference.toBytes(dtype, input)).toList();
      Signature signature =
          Signature.whole(Signature.Kind.ALL_REDUCE, dtype, count, op, Signature.NO_ROOT);
      BareRanks ranks =
          new BareRanks(
              hosts,
              random,
              rank ->
                  new BareRanks.Call(
                      signature,
                      MemorySegment.ofArray(data.get(rank)),
                      MemorySegment.ofArray(data.get(rank))));

      assertThat(ranks.finish(false)).as(op.name()).isTrue();
      byte[] expected = Reference.toBytes(dtype, Reference.reduce(dtype, op, inputs));
      assertThat(data.stream().map(output -> Arrays.mismatch(output, expected)))
          .as(op.name())
          .containsOnly(-1);
    }
  }
}
