package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import io.muster.testing.LocalRanks;
import io.muster.tests.Conformance.Job;
import java.lang.foreign.MemorySegment;
import java.util.Random;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;
import net.jqwik.api.ShrinkingMode;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@link Conformance} on the host. */
class EveryCollectiveTest {
  @Provide
  Arbitrary<Job> jobs() {
    return Combinators.combine(
            Arbitraries.of(1, 2, 3, 4, 5, 6, 7, 8, 9),
            Arbitraries.of(Transport.class),
            Arbitraries.randomValue(Random::nextLong))
        .as(
            (size, transport, seed) -> {
              Random random = new Random(seed);
              int kept = random.nextInt(size);
              boolean full = random.nextBoolean();
              return new Job(
                  size,
                  Ranks.where(size, rank -> full || rank == kept || random.nextInt(3) > 0),
                  transport,
                  seed);
            });
  }

  @Property(tries = 36, seed = "20261225", shrinking = ShrinkingMode.OFF)
  void equalsTheReference(@ForAll("jobs") Job job) {
    Conformance.check(job, _ -> Place.HOST);
  }

  /** Above eight ranks small collectives take two steps, and links open lazily. */
  @ParameterizedTest
  @ValueSource(ints = {10, 19})
  void soItDoesInLargerGroups(int size) {
    Conformance.check(
        new Job(size, Ranks.where(size, rank -> rank != 2), Transport.TCP, size), _ -> Place.HOST);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 41, 9001})
  void allReduceAllMixesDtypes(int count) {
    LocalRanks.threads(3, group -> Conformance.checkMixedDtypes(group, count, Place.HOST));
  }

  @Test
  @Tag("slow")
  void blocksBeyondWhatAnIntCanAddress() {
    long block = (1L << 31) + 4321;
    LocalRanks.threads(
        2,
        group -> {
          int rank = group.rank();
          try (Tensor whole = Tensor.allocate(DType.INT8, 2 * block)) {
            Tensor own = whole.slice(rank * block, block);
            Tensor other = whole.slice((1 - rank) * block, block);
            own.segment().fill((byte) (rank + 1));
            group.allGather(own, whole);
            assertAll(other, 2 - rank);
            group.reduceScatter(whole, own, ReduceOp.SUM);
            assertAll(own, 2 * (rank + 1));
            group.gather(own, whole, 0);
            assertAll(other, rank == 0 ? 4 : 1);
            group.scatter(whole, rank == 1 ? other : own, 0);
            assertAll(other, 4);
            group.reduce(own, ReduceOp.SUM, 1);
            assertAll(own, rank == 0 ? 2 : 6);
            long[] counts = {rank * block, (1 - rank) * block};
            group.allToAll(own, counts, other, counts);
            assertAll(other, rank == 0 ? 6 : 2);
            group.broadcast(own, 0);
            assertAll(own, 2);
          }
        });
  }

  private static void assertAll(Tensor tensor, int value) {
    MemorySegment bytes = tensor.segment();
    long last = bytes.byteSize() - 1;
    assertThat(tensor.getLong(0)).isEqualTo(value);
    assertThat(bytes.asSlice(1).mismatch(bytes.asSlice(0, last))).isEqualTo(-1);
  }
}
