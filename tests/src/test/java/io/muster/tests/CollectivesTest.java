package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import io.muster.transport.Frame;
import java.time.Duration;
import java.util.ArrayList;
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
  @CsvSource({"AUTO, 1", "AUTO, 2", "AUTO, 5", "AUTO, 10", "IPC, 3", "TCP, 3", "TCP, 8"})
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
  @EnumSource(Transport.class)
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
  @EnumSource(Transport.class)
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

  @Test
  void ranksThatAskForAeronMixWithThoseThatDoNot() {
    AtomicInteger made = new AtomicInteger();
    LocalRanks.threads(
        4,
        options ->
            options.transport(made.getAndIncrement() % 2 == 0 ? Transport.IPC : Transport.AUTO),
        group -> {
          int[] data = Fixtures.pattern(100_000, group.rank());
          group.allReduce(Tensor.of(data), ReduceOp.MAX);
          assertThat(data).isEqualTo(Fixtures.pattern(100_000, 3));
        });
  }

  @Test
  void repeatedArgumentsAreCheckedAnew() {
    LocalRanks.threads(
        2,
        group -> {
          int[] first = {1};
          int[] second = {10};
          Tensor closing = Tensor.allocate(DType.INT32, 1);
          List<Tensor> list = new ArrayList<>(List.of(Tensor.of(first), closing));
          group.allReduceAll(list, ReduceOp.SUM);
          list.set(0, Tensor.of(second));
          group.allReduceAll(list, ReduceOp.SUM);
          group.allReduceAll(list, ReduceOp.PRODUCT);
          assertThat(new int[] {first[0], second[0]}).containsExactly(2, 400);
          closing.close();
          assertThatThrownBy(() -> group.allReduceAll(list, ReduceOp.PRODUCT))
              .isInstanceOf(IllegalArgumentException.class);

          long[] counts = {1, 2};
          for (int turn = 0; turn < 2; turn++, counts[0]++, counts[1]--) {
            int[] own = new int[(int) counts[group.rank()]];
            int[] all = new int[3];
            Arrays.fill(own, group.rank());
            group.allGather(Tensor.of(own), Tensor.of(all), counts);
            assertThat(all).containsExactly(0, 1 - turn, 1);
          }
        });
  }
}
