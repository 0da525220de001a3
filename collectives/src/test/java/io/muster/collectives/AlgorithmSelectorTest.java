package io.muster.collectives;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.collectives.AlgorithmSelector.MemoryKind;
import io.muster.collectives.AlgorithmSelector.Topology;
import io.muster.collectives.Signature.Kind;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Sizes;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AlgorithmSelectorTest {
  /** Returns a call whose larger tensor has this many bytes, rounded up to whole blocks. */
  private static Signature call(Kind kind, long bytes, int ranks) {
    int root = kind.isFromRoot() || kind.isToRoot() ? 0 : Signature.NO_ROOT;
    Blocks blocks = Blocks.even(ranks, Math.ceilDiv(bytes, ranks));
    return kind.dividesInput() || kind.dividesOutput()
        ? Signature.divided(kind, DType.INT8, blocks, ReduceOp.SUM, root)
        : Signature.whole(kind, DType.INT8, bytes, ReduceOp.SUM, root);
  }

  private static Topology topology(int ranks, int hosts) {
    return new Topology(Ranks.where(ranks, _ -> true), hosts);
  }

  /** Each row gives a size, the choice at that size, and the choice for one byte more. */
  @ParameterizedTest
  @CsvSource(
      textBlock =
          """
          # kind,            ranks, hosts, memory, bytes,   at that size,     one byte more
          BARRIER,           4,  1,  HOST,   0,       BARRIER,          BARRIER
          BARRIER,           4,  1,  DEVICE, 0,       BARRIER,          BARRIER
          ALL_REDUCE,        1,  1,  HOST,   8192,    ONE_SHOT,         DIRECT_REDUCTION
          ALL_REDUCE,        2,  1,  HOST,   8192,    ONE_SHOT,         STAGED_DIRECT_REDUCTION
          ALL_REDUCE,        2,  1,  HOST,   1g,      STAGED_DIRECT_REDUCTION, STAGED_DIRECT_REDUCTION
          ALL_REDUCE,        2,  2,  HOST,   32768,   DIRECT_REDUCTION, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        4,  1,  HOST,   16384,   DIRECT_REDUCTION, STAGED_DIRECT_REDUCTION
          ALL_REDUCE,        4,  1,  HOST,   21845,   STAGED_DIRECT_REDUCTION, STAGED_REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        4,  2,  HOST,   21845,   DIRECT_REDUCTION, HIERARCHICAL
          ALL_REDUCE,        4,  2,  HOST_WITHOUT_PARTIALS, 21845, DIRECT_REDUCTION, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        4,  4,  HOST,   21845,   DIRECT_REDUCTION, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        8,  1,  HOST,   8192,    ONE_SHOT,         DIRECT_REDUCTION
          ALL_REDUCE,        8,  1,  HOST,   9362,    DIRECT_REDUCTION, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        8,  1,  HOST,   32768,   REDUCE_SCATTER_ALL_GATHER, STAGED_REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        9,  1,  HOST,   2048,    SMALL_ALL_GATHER, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        9,  1,  HOST,   1m,      REDUCE_SCATTER_ALL_GATHER, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        64, 8,  HOST,   511,     SMALL_ALL_GATHER, HIERARCHICAL
          ALL_REDUCE,        16, 16, HOST,   2044,    SMALL_ALL_GATHER, REDUCE_SCATTER_ALL_GATHER
          ALL_REDUCE,        17, 17, HOST,   1923,    SMALL_ALL_GATHER, HIERARCHICAL_TREE
          ALL_REDUCE,        17, 17, HOST_WITHOUT_PARTIALS, 1923, SMALL_ALL_GATHER, REDUCE_SCATTER_ALL_GATHER
          REDUCE,            34, 17, HOST,   961,     SMALL_ALL_GATHER, HIERARCHICAL_TREE
          REDUCE_SCATTER,    32, 32, HOST,   992,     SMALL_ALL_GATHER, HIERARCHICAL_TREE
          ALL_GATHER,        32, 32, HOST,   32704,   SMALL_ALL_GATHER, DISSEMINATION_ALL_GATHER
          REDUCE,            2,  1,  HOST,   4096,    SMALL_ALL_GATHER, DIRECT_REDUCTION
          REDUCE,            3,  1,  HOST,   1g,      STAGED_DIRECT_REDUCTION, STAGED_DIRECT_REDUCTION
          REDUCE,            4,  2,  HOST,   21845,   DIRECT_REDUCTION, REDUCE_SCATTER_ALL_GATHER
          REDUCE,            9,  1,  HOST,   2048,    SMALL_ALL_GATHER, REDUCE_SCATTER_ALL_GATHER
          REDUCE_SCATTER,    4,  1,  HOST,   2048,    SMALL_ALL_GATHER, DIRECT_REDUCTION
          BROADCAST,         4,  1,  HOST,   8192,    SMALL_ALL_GATHER, WIDE_TREE
          BROADCAST,         4,  1,  HOST,   32704,   WIDE_TREE,        BINARY_TREE
          BROADCAST,         4,  1,  HOST,   4194303, BINARY_TREE,      CHAIN
          BROADCAST,         16, 1,  HOST,   32704,   SMALL_ALL_GATHER, BINARY_TREE
          ALL_GATHER,        4,  1,  HOST,   8192,    SMALL_ALL_GATHER, DIRECT_COPY
          GATHER,            8,  1,  HOST,   16384,   SMALL_ALL_GATHER, DIRECT_COPY
          SCATTER,           4,  1,  HOST,   8192,    SMALL_ALL_GATHER, DIRECT_COPY
          ALL_TO_ALL,        4,  1,  HOST,   2048,    SMALL_ALL_GATHER, DIRECT_COPY
          UNEVEN_ALL_TO_ALL, 4,  1,  HOST,   0,       DIRECT_COPY,      DIRECT_COPY
          ALL_REDUCE,        2,  1,  DEVICE, 1g,      DEVICE_ONE_STEP,  DEVICE_ONE_STEP
          ALL_REDUCE,        3,  1,  DEVICE, 512k,    DEVICE_ONE_STEP,  DEVICE_TWO_STEPS
          BROADCAST,         8,  1,  DEVICE, 149796,  DEVICE_ONE_STEP,  DEVICE_TWO_STEPS
          REDUCE,            9,  1,  DEVICE, 0,       DEVICE_TWO_STEPS, DEVICE_TWO_STEPS
          ALL_GATHER,        9,  1,  DEVICE, 1g,      DEVICE_ONE_STEP,  DEVICE_ONE_STEP
          """)
  void theDefaultChoices(
      Kind kind,
      int ranks,
      int hosts,
      MemoryKind memory,
      String size,
      AlgorithmId at,
      AlgorithmId beyond) {
    AlgorithmSelector selector = new AlgorithmSelector(Tuning.parse(""));
    long bytes = Sizes.parse(size);
    assertThat(
            LongStream.of(bytes, bytes + 1)
                .mapToObj(
                    each ->
                        selector.choose(call(kind, each, ranks), topology(ranks, hosts), memory)))
        .containsExactly(at, beyond);
  }

  @Test
  void noTuningLeadsToAnAlgorithmThatCannotRunTheCall() {
    List<String> thresholds =
        Stream.of(Tuning.class.getRecordComponents())
            .filter(component -> component.getType() == long.class)
            .map(component -> component.getName())
            .toList();
    for (int seed = 0; seed < 20_000; seed++) {
      Random random = new Random(31L * seed * seed);
      AlgorithmId forced = pick(random, AlgorithmId.values());
      StringBuilder settings = new StringBuilder("algorithm=" + forced);
      thresholds.stream()
          .filter(_ -> random.nextInt(3) == 0)
          .forEach(
              name ->
                  settings.append(',').append(name).append(random.nextBoolean() ? "=0" : "=1g"));
      int ranks = 1 + random.nextInt(random.nextBoolean() ? 9 : 100);
      Topology topology = topology(ranks, random.nextBoolean() ? 1 : 1 + random.nextInt(ranks));
      Signature call =
          call(pick(random, Kind.values()), random.nextInt(1 << random.nextInt(24)), ranks);
      MemoryKind memory = pick(random, MemoryKind.values());

      AlgorithmId chosen =
          new AlgorithmSelector(Tuning.parse(settings.toString())).choose(call, topology, memory);

      assertThat(AlgorithmSelector.canRun(chosen, call, topology, memory))
          .as("seed %d", seed)
          .isTrue();
      assertThat(chosen == forced)
          .as("seed %d", seed)
          .isEqualTo(AlgorithmSelector.canRun(forced, call, topology, memory));
    }
  }

  private static <T> T pick(Random random, T[] values) {
    return values[random.nextInt(values.length)];
  }

  @Test
  void eachSettingOverridesTheThresholdOfItsName() throws ReflectiveOperationException {
    for (var component : Tuning.class.getRecordComponents()) {
      if (component.getType() == long.class) {
        assertThat(component.getAccessor().invoke(Tuning.parse(component.getName() + "=77k")))
            .as(component.getName())
            .isEqualTo(77L << 10);
      }
    }
    assertThat(
            new AlgorithmSelector(Tuning.parse("stagingMaxRanks=0"))
                .choose(call(Kind.ALL_REDUCE, 1 << 20, 4), topology(4, 1), MemoryKind.HOST))
        .isEqualTo(AlgorithmId.REDUCE_SCATTER_ALL_GATHER);
  }

  @ParameterizedTest
  @CsvSource({
    "algorithm=ring, 'Give one of [barrier, one_shot'",
    "speed=11, oneShotMaxBytes=8192",
    "directMaxBytes=-1, Write sizes like",
    "directMaxBytes, Write sizes like"
  })
  void aBadSettingIsRefusedWithTheChoices(String settings, String message) {
    assertThatThrownBy(() -> Tuning.parse(settings))
        .isInstanceOf(IllegalArgumentException.class)
        .hasMessageContaining(message);
  }
}
