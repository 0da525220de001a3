package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.CustomReduction;
import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import io.muster.testing.LocalRanks;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Reductions by a program's own function. */
class CustomReductionTest {
  /** Neither commutes nor associates, and mixes an element's bytes, so a split element shows. */
  private static void scramble(byte[] left, byte[] right, int elementBytes) {
    for (int at = 0; at < left.length; at += elementBytes) {
      byte last = left[at + elementBytes - 1];
      for (int i = at; i < at + elementBytes; i++) {
        left[i] = (byte) (3 * left[i] + 5 * right[i] + last);
      }
    }
  }

  private static CustomReduction scrambling(int elementBytes) {
    return CustomReduction.of(
            "scramble",
            elementBytes,
            (left, right) -> {
              byte[] result = left.toArray(ValueLayout.JAVA_BYTE);
              scramble(result, right.toArray(ValueLayout.JAVA_BYTE), elementBytes);
              left.copyFrom(MemorySegment.ofArray(result));
            })
        .withIdentity(Tensor.of(inputOf(-1, elementBytes)));
  }

  private static byte[] inputOf(int rank, int length) {
    byte[] bytes = new byte[length];
    new Random(rank).nextBytes(bytes);
    return bytes;
  }

  private static byte[] expected(List<Integer> ranks, int length, int elementBytes) {
    if (ranks.isEmpty()) {
      byte[] identities = new byte[length];
      byte[] identity = inputOf(-1, elementBytes);
      IntStream.range(0, length).forEach(i -> identities[i] = identity[i % elementBytes]);
      return identities;
    }
    byte[] total = inputOf(ranks.getFirst(), length);
    ranks.stream().skip(1).forEach(rank -> scramble(total, inputOf(rank, length), elementBytes));
    return total;
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 4, 5, 6, 7, 8, 9})
  void everyReducingCollectiveFoldsInRankOrder(int size) {
    List<Integer> active = Ranks.where(size, rank -> size % 2 == 0 || rank != 1);
    LocalRanks.threads(
        size,
        options -> options.transport(size % 3 == 0 ? Transport.TCP : Transport.AUTO),
        group -> {
          Random random = new Random(size);
          for (int most : new int[] {0, 100, 9000, 70_000, 2_400_000 / size}) {
            int elementBytes = List.of(1, 3, 12, 16, 100, 4095, 4096).get(random.nextInt(7));
            if (active.contains(group.rank())) {
              checkAll(
                  group,
                  active,
                  elementBytes,
                  Math.ceilDiv(most, elementBytes * size),
                  random.nextBoolean());
            }
          }
        });
  }

  private static void checkAll(
      ProcessGroup group, List<Integer> active, int elementBytes, int perBlock, boolean inPlace) {
    int rank = group.rank();
    int block = perBlock * elementBytes;
    int length = block * group.size();
    CustomReduction op = scrambling(elementBytes);
    byte[] all = expected(active, length, elementBytes);
    for (String call : List.of("allReduce", "reduce", "reduceScatter", "scan", "exclusiveScan")) {
      Tensor in = Tensor.of(inputOf(rank, length));
      Tensor out = inPlace || call.equals("reduce") ? in : Tensor.of(new byte[length]);
      byte[] wanted = all;
      switch (call) {
        case "allReduce" -> group.allReduce(in, out, op);
        case "reduce" -> {
          group.reduce(in, op, active.getLast());
          wanted = rank == active.getLast() ? all : inputOf(rank, length);
        }
        case "reduceScatter" -> {
          out = out.slice((long) rank * block, block);
          group.async().reduceScatter(in, out, op).await();
          wanted = Arrays.copyOfRange(all, rank * block, (rank + 1) * block);
        }
        case "scan" -> {
          group.scan(in, out, op);
          wanted = expected(active.subList(0, active.indexOf(rank) + 1), length, elementBytes);
        }
        default -> {
          group.exclusiveScan(in, out, op);
          wanted = expected(active.subList(0, active.indexOf(rank)), length, elementBytes);
        }
      }
      assertThat(Arrays.mismatch(Place.bytesOf(out), wanted))
          .as("%s of %d bytes by %s on %s, in place %s", call, length, op, active, inPlace)
          .isEqualTo(-1);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 20_000})
  void aFunctionThatThrowsOnOneRankFailsTheCallOnAll(int count) {
    LocalRanks.threads(
        2,
        group -> {
          CustomReduction op =
              CustomReduction.of(
                  "first",
                  4,
                  (left, _) -> {
                    left.fill((byte) 1);
                    if (group.rank() == 1) {
                      throw new AssertionError("not today");
                    }
                  });
          int[] data = Fixtures.pattern(count, group.rank());
          assertThatThrownBy(() -> group.allReduce(Tensor.of(data), op))
              .isInstanceOf(MusterException.class)
              .hasMessageContaining("not today");
          assertThat(data).isEqualTo(Fixtures.pattern(count, group.rank()));
          assertThat(group.barrier().contributors()).hasSize(2);
        });
  }

  @Test
  void aFunctionMayNotUseTheGroup() {
    LocalRanks.threads(
        2,
        group -> {
          CustomReduction op = CustomReduction.of("nested", 4, (_, _) -> group.barrier());
          assertThatThrownBy(() -> group.allReduce(Tensor.of(new int[1]), op))
              .hasMessageContaining("within a reduction's function");
          assertThat(group.barrier().contributors()).hasSize(2);
        });
  }

  /** The two names have one {@code hashCode}. */
  @Test
  void otherNamesOrSizesAreAMismatch() {
    LocalRanks.threads(
        2,
        group -> {
          Tensor data = Tensor.of(new int[2]);
          boolean first = group.rank() == 0;
          assertThatThrownBy(
                  () ->
                      group.allReduce(
                          data, CustomReduction.of(first ? "Aa" : "BB", 4, (_, _) -> {})))
              .isInstanceOf(CollectiveMismatchException.class)
              .hasMessageContainingAll("\"Aa\"", "\"BB\"");
          assertThatThrownBy(
                  () ->
                      group.allReduce(data, CustomReduction.of("one", first ? 4 : 8, (_, _) -> {})))
              .isInstanceOf(CollectiveMismatchException.class)
              .hasMessageContainingAll("4-byte", "8-byte");
        });
  }

  @Test
  void extremesComeWithTheirLowestIndex() {
    LocalRanks.threads(
        3,
        group -> {
          int rank = group.rank();
          double[] pairs = {
            rank, rank, 7, 5 - rank, rank == 1 ? Double.NaN : 9, rank, rank == 2 ? -0.0 : 0, rank
          };
          double[] result = new double[pairs.length];
          group.allReduce(
              Tensor.of(pairs), Tensor.of(result), CustomReduction.maxWithIndex(DType.FLOAT64));
          assertThat(result).isEqualTo(new double[] {2, 2, 7, 3, Double.NaN, 1, 0, 0});
          group.allReduce(
              Tensor.of(pairs), Tensor.of(result), CustomReduction.minWithIndex(DType.FLOAT64));
          assertThat(result).isEqualTo(new double[] {0, 0, 7, 3, Double.NaN, 1, 0, 0});

          long[] pair = {Long.MIN_VALUE + rank, rank};
          group.exclusiveScan(
              Tensor.of(pair), Tensor.of(pair), CustomReduction.maxWithIndex(DType.INT64));
          assertThat(pair)
              .containsExactly(
                  Long.MIN_VALUE + Math.max(0, rank - 1), rank == 0 ? Long.MAX_VALUE : rank - 1);
        });
  }

  @Test
  void badArgumentsNameTheirFix() {
    assertThatThrownBy(() -> CustomReduction.of("wide", 4097, (_, _) -> {}))
        .hasMessageContaining("Give 1 to 4096");
    assertThatThrownBy(() -> CustomReduction.maxWithIndex(DType.BFLOAT16))
        .hasMessageContaining("Use INT32");
    assertThatThrownBy(() -> scrambling(3).withIdentity(Tensor.of(new int[1])))
        .hasMessageContaining("exactly one element");
    LocalRanks.threads(
        1,
        group -> {
          Tensor data = Tensor.of(new int[4]);
          assertThatThrownBy(() -> group.allReduce(data, scrambling(3)))
              .hasMessageContaining("a multiple of 3 bytes");
          assertThatThrownBy(
                  () -> group.allReduce(data, CustomReduction.maxWithIndex(DType.FLOAT32)))
              .hasMessageContaining("Give both the same dtype");
          assertThatThrownBy(
                  () -> group.exclusiveScan(data, data, CustomReduction.of("any", 4, (_, _) -> {})))
              .hasMessageContaining("withIdentity");
          assertThatThrownBy(() -> group.exclusiveScan(data, data, ReduceOp.AVG))
              .hasMessageContaining("AVG has none");
        });
  }
}
