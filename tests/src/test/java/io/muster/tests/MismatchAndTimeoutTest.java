package io.muster.tests;

import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.ProcessGroup;
import io.muster.core.CollectiveMismatchException;
import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.time.Duration;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.CyclicBarrier;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Collectives that cannot finish: all ranks throw, nothing is lost, and the next call works. */
class MismatchAndTimeoutTest {
  private static void assertUsable(ProcessGroup group) {
    int[] ones = {1};
    group.allReduce(Tensor.of(ones), ReduceOp.SUM);
    assertThat(ones).containsExactly(group.size());
  }

  @ParameterizedTest
  @CsvSource({"2, 4, 8", "3, 2, 2097152", "4, 2097152, 2097153", "3, 0, 1"})
  void differentCountsAreTheSameMismatchOnEveryRank(int size, int countAtZero, int countElsewhere) {
    Set<String> messages = ConcurrentHashMap.newKeySet();
    LocalRanks.threads(
        size,
        group -> {
          int count = group.rank() == 0 ? countAtZero : countElsewhere;
          int[] data = pattern(count, group.rank());
          messages.add(
              catchThrowableOfType(
                      CollectiveMismatchException.class,
                      () -> group.allReduce(Tensor.of(data), ReduceOp.SUM))
                  .getMessage());
          assertThat(data).isEqualTo(pattern(count, group.rank()));
          assertUsable(group);
        });
    assertThat(messages)
        .singleElement()
        .asString()
        .contains(
            "rank 0 called allReduce(" + countAtZero + " x INT32, SUM)",
            "called allReduce(" + countElsewhere + " x");
  }

  @Test
  void broadcastsOfDifferentDtypesOrRootsAreAMismatch() {
    LocalRanks.threads(
        2,
        group -> {
          Tensor typed = group.rank() == 0 ? Tensor.of(new float[2]) : Tensor.of(new long[1]);
          assertThatThrownBy(() -> group.broadcast(typed, 0))
              .isInstanceOf(CollectiveMismatchException.class)
              .hasMessageContainingAll("FLOAT32", "INT64");
          // Each rank takes the other for the root, so neither ever sends a frame.
          assertThatThrownBy(() -> group.broadcast(Tensor.of(new int[1]), 1 - group.rank()))
              .isInstanceOf(CollectiveMismatchException.class)
              .hasMessageContainingAll("root 0", "root 1");
          assertUsable(group);
        });
  }

  @Test
  void whatWasOverwrittenIsRestored() {
    LocalRanks.threads(
        3,
        group -> {
          int[] data = pattern(50_000, group.rank());
          // Rank 1 receives the whole broadcast before any rank can notice the mismatch.
          assertThatThrownBy(
                  () -> {
                    if (group.rank() == 2) {
                      group.allReduce(Tensor.of(data), ReduceOp.SUM);
                    } else {
                      group.broadcast(Tensor.of(data), 0);
                    }
                  })
              .isInstanceOf(CollectiveMismatchException.class);
          assertThat(data).isEqualTo(pattern(50_000, group.rank()));
          assertUsable(group);
        });
  }

  @Test
  void aRefusedCallCountsInTheOrderOfCollectives() {
    LocalRanks.threads(
        3,
        group -> {
          Tensor data = Tensor.of(new float[4]);
          assertThatThrownBy(
                  () -> group.allReduce(data, group.rank() == 1 ? ReduceOp.BXOR : ReduceOp.SUM))
              .isInstanceOf(
                  group.rank() == 1
                      ? IllegalArgumentException.class
                      : CollectiveMismatchException.class)
              .hasMessageContaining("BXOR is not defined on FLOAT32");
          assertUsable(group);

          assertThatThrownBy(() -> group.broadcast(data, 3))
              .hasMessageContaining("only ranks 0 to 2");
          assertThatThrownBy(
                  () -> group.allReduce(data.slice(0, 3), data.slice(1, 3), ReduceOp.SUM))
              .hasMessageContaining("partly overlap");
          assertThatThrownBy(() -> group.allReduce(data, data.slice(0, 3), ReduceOp.SUM))
              .hasMessageContaining("same dtype and count");
          assertThatThrownBy(
                  () ->
                      group.allReduce(
                          Tensor.wrap(data.segment().asReadOnly(), DType.FLOAT32), ReduceOp.SUM))
              .hasMessageContaining("read-only");
          assertUsable(group);
        });
  }

  @Test
  void aTensorClosedUnderACollectiveFailsOnlyThatCollective() {
    CountDownLatch closed = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        group -> {
          Tensor data = Tensor.allocate(DType.INT32, 100_000);
          if (group.rank() == 1) {
            closed.await();
          }
          Work<Outcome> work = group.async().allReduce(data, ReduceOp.SUM);
          if (group.rank() == 0) {
            Fixtures.eventually("it is closed", () -> catchThrowable(data::close) == null);
            closed.countDown();
          }
          assertThatThrownBy(work::await)
              .isInstanceOf(MusterException.class)
              .hasMessageContaining("closed");
          data.close();
          assertUsable(group);
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 100_000})
  void aTimeoutAlsoThrowsOnTheLateRank(int count) {
    CountDownLatch timedOut = new CountDownLatch(2);
    CyclicBarrier together = new CyclicBarrier(3);
    LocalRanks.threads(
        3,
        options -> options.timeout(Duration.ofSeconds(3)),
        group -> {
          if (group.rank() == 2) {
            timedOut.await();
          }
          int[] data = pattern(count, group.rank());
          assertThat(
                  catchThrowableOfType(
                          OperationTimeoutException.class,
                          () -> group.allReduce(Tensor.of(data), ReduceOp.SUM))
                      .missing())
              .containsExactly(2);
          timedOut.countDown();
          assertThat(data).isEqualTo(pattern(count, group.rank()));
          together.await();
          assertUsable(group);
        });
  }

  @Test
  void aTensorClosedWhileItsBroadcastIsUnderWayFailsOnlyThatCollective() {
    CountDownLatch closed = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        group -> {
          Tensor data = Tensor.allocate(DType.INT8, 64 << 20);
          data.segment().fill((byte) (group.rank() + 1));
          if (group.rank() == 0) {
            Work<Outcome> work = group.async().broadcast(data, 0);
            data.close();
            closed.countDown();
            assertThatThrownBy(work::await).hasMessageContaining("failed on this rank");
          } else {
            closed.await();
            assertThatThrownBy(() -> group.broadcast(data, 0))
                .isInstanceOf(CollectiveMismatchException.class);
            assertThat(LongStream.range(0, data.count()).allMatch(i -> data.getLong(i) == 2))
                .isTrue();
            data.close();
          }
          assertUsable(group);
        });
  }
}
