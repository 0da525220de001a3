package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.core.internal.Ranks;
import io.muster.testing.LocalRanks;
import java.lang.foreign.MemorySegment;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Results on devices. Over IPC chunks are exported, and over TCP they pass through pinned memory.
 */
class GpuCollectivesTest implements WithGpu {
  @ParameterizedTest
  @CsvSource({
    "1, -1, AUTO",
    "2, -1, AUTO",
    "2, -1, TCP",
    "4, 0, AUTO",
    "5, 4, TCP",
    "3, -1, UDP",
    "10, 2, AUTO"
  })
  void everyCollectiveEqualsTheReference(int size, int absent, Transport transport) {
    Conformance.check(
        new Conformance.Job(size, Ranks.where(size, rank -> rank != absent), transport, size),
        OnGpu::ofRank);
  }

  /** With a tail that fills no wide load, and from an address that allows none. */
  @Test
  void everyKernelGivesTheBitsOfTheReference() {
    LocalRanks.threads(
        3,
        group -> {
          OnGpu gpu = OnGpu.ofRank(group.rank());
          for (DType dtype : DType.values()) {
            for (ReduceOp op : ReduceOp.values()) {
              for (int skipped = 0; skipped < 2 && Reference.isDefined(dtype, op); skipped++) {
                checkKernel(group, gpu, dtype, op, skipped);
              }
            }
          }
        });
  }

  private static void checkKernel(
      ProcessGroup group, OnGpu gpu, DType dtype, ReduceOp op, int skipped) {
    int count = 4099;
    List<long[]> inputs =
        IntStream.range(0, 3)
            .mapToObj(rank -> Reference.randomElements(dtype, count, new Random(rank)))
            .toList();
    try (gpu) {
      Tensor data = gpu.zeros(dtype, count + skipped).slice(skipped, count);
      gpu.fill(
          data,
          Tensor.wrap(
              MemorySegment.ofArray(Reference.toBytes(dtype, inputs.get(group.rank()))), dtype));
      group.allReduce(data, op);
      assertThat(Place.bytesOf(data))
          .as(op + " of " + data)
          .isEqualTo(Reference.toBytes(dtype, Reference.reduce(dtype, op, inputs)));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 30_001})
  void allReduceAllMixesDtypes(int count) {
    LocalRanks.threads(
        3,
        group -> {
          try (Place place = OnGpu.ofRank(group.rank())) {
            Conformance.checkMixedDtypes(group, count, place);
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"4, AUTO, 400001", "3, TCP, 3400001"})
  void largeTensorsTakeTwoHopsAndManyChunks(int size, Transport transport, int count) {
    LocalRanks.threads(
        size,
        options -> options.transport(transport),
        group -> {
          for (Signature.Kind kind : EnumSet.complementOf(EnumSet.of(Signature.Kind.BARRIER))) {
            int root = kind.isFromRoot() || kind.isToRoot() ? 1 : Signature.NO_ROOT;
            new Exercise(kind, size, count, kind == Signature.Kind.ALL_REDUCE, root, 7)
                .check(group, OnGpu.ofRank(group.rank()));
          }
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"AUTO", "TCP"})
  void operandsGoRoundTheirRows(Transport transport) {
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> Exercise.allReduce(21_000_003, 3).check(group, OnGpu.ofRank(group.rank())));
  }

  @Test
  void aSubgroupAndItsParentWorkAtOnce() {
    LocalRanks.threads(
        3,
        group -> {
          try (OnGpu gpu = OnGpu.ofRank(group.rank())) {
            Tensor all = gpu.take(Tensor.of(Fixtures.pattern(500_000, group.rank())));
            Work<Outcome> work = group.async().allReduce(all, ReduceOp.MAX);
            if (group.rank() > 0) {
              Tensor some = gpu.take(Tensor.of(Fixtures.pattern(500_000, group.rank())));
              group.subgroup(List.of(2, 1)).allReduce(some, ReduceOp.MIN);
              assertThat(Place.bytesOf(some))
                  .isEqualTo(Place.bytesOf(Tensor.of(Fixtures.pattern(500_000, 1))));
            }
            work.await();
            assertThat(Place.bytesOf(all))
                .isEqualTo(Place.bytesOf(Tensor.of(Fixtures.pattern(500_000, 2))));
          }
        });
  }
}
