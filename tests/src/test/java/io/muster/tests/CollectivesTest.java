package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.Transport;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import io.muster.transport.Frame;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class CollectivesTest {
  @ParameterizedTest
  @CsvSource({"IPC, 1", "IPC, 2", "IPC, 5", "IPC, 10", "TCP, 3", "TCP, 8"})
  void broadcastsFromEveryRoot(Transport transport, int size) {
    int frame = Frame.MAX_PAYLOAD_BYTES / Integer.BYTES;
    LocalRanks.threads(
        size,
        options -> options.transport(transport),
        group -> {
          for (int root = 0; root < size; root++) {
            for (int count :
                new int[] {
                  0, 1, frame, frame + 1, 16 * frame, 16 * frame + 1, 24 * frame + 1, 300_000
                }) {
              int[] data = pattern(count, group.rank());
              group.broadcast(Tensor.of(data), root);
              assertThat(data).isEqualTo(pattern(count, root));
            }
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 11})
  void nobodyLeavesABarrierEarly(int size) {
    AtomicInteger arrivals = new AtomicInteger();
    LocalRanks.threads(
        size,
        group -> {
          for (int round = 1; round <= 200; round++) {
            arrivals.incrementAndGet();
            group.barrier();
            assertThat(arrivals.get()).isGreaterThanOrEqualTo(round * size);
          }
        });
  }

  @Test
  void blockingAndAsyncCallsShareOneOrder() {
    LocalRanks.threads(
        3,
        group -> {
          int[] data = pattern(100_000, group.rank());
          Tensor tensor = Tensor.of(data);
          Work<Outcome> first = group.async().broadcast(tensor, 2);
          Work<Outcome> second = group.async().allReduce(tensor, ReduceOp.SUM);
          Outcome last = group.rank() == 0 ? group.barrier() : group.async().barrier().await();

          assertThat(first.isDone() && second.isDone()).isTrue();
          assertThat(last).isEqualTo(new Outcome(0, List.of(0, 1, 2)));
          assertThat(data)
              .isEqualTo(Arrays.stream(pattern(100_000, 2)).map(value -> 3 * value).toArray());
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"IPC", "UDP", "TCP"})
  void asyncWorkFinishesUnattended(Transport transport) {
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          int[] data = pattern(1 << 20, group.rank());
          eventually("it is done", group.async().allReduce(Tensor.of(data), ReduceOp.MAX)::isDone);
          assertThat(data).isEqualTo(pattern(1 << 20, 1));
        });
  }

  @Test
  void aCallbackMayBlockAndUseTheGroup() {
    CountDownLatch chained = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        group -> {
          if (group.rank() == 1) {
            chained.await();
            group.barrier();
            group.barrier();
            return;
          }
          CompletableFuture<String> thread =
              group
                  .async()
                  .barrier()
                  .future()
                  .thenApply(
                      _ -> {
                        group.async().barrier().future().join();
                        return Thread.currentThread().getName();
                      });
          chained.countDown();
          assertThat(thread.get()).isEqualTo("muster-future");
        });
  }

  @Test
  void endingAWaitDoesNotEndTheOperation() {
    CountDownLatch gaveUp = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        group -> {
          int[] data = {1};
          if (group.rank() == 0) {
            Work<Outcome> work = group.async().allReduce(Tensor.of(data), ReduceOp.SUM);
            assertThat(
                    catchThrowableOfType(
                            OperationTimeoutException.class,
                            () -> work.await(Duration.ofMillis(20)))
                        .missing())
                .containsExactly(1);
            work.future().cancel(true);
            gaveUp.countDown();
            work.await();
          } else {
            gaveUp.await();
            group.allReduce(Tensor.of(data), ReduceOp.SUM);
          }
          assertThat(data).containsExactly(2);
        });
  }

  @ParameterizedTest
  @EnumSource(names = {"IPC", "UDP", "TCP"})
  void interruptsDoNoHarmAndAreKept(Transport transport) {
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          for (int round = 0; round < 20; round++) {
            if (group.rank() == 1) {
              Thread.sleep(5); // Not for ordering: it lets rank 0 fall asleep.
            }
            Thread.currentThread().interrupt();
            int[] data = pattern(200_000, group.rank());
            group.allReduce(Tensor.of(data), ReduceOp.MIN);
            assertThat(Thread.interrupted()).isTrue();
            assertThat(data).isEqualTo(pattern(200_000, 0));
          }
        });
  }
}
