package io.muster.tests;

import static io.muster.ProcessGroup.ANY_SOURCE;
import static io.muster.ProcessGroup.ANY_SOURCE_OR_LOSS;
import static io.muster.tests.Fixtures.eventually;
import static io.muster.tests.Fixtures.onThread;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.core.internal.Ranks;
import io.muster.testing.LocalRanks;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Byte arrays, probes, cancellation, timeouts of single receives, and receives that end on a loss.
 */
class ReceivesTest {
  private static byte[] bytesOf(int sender, int receiver, int index) {
    Random random = new Random(10_000L * sender + 100L * receiver + index);
    byte[] bytes = new byte[random.nextInt(List.of(1, 50, 40_000, 700_000).get(index % 4))];
    random.nextBytes(bytes);
    return bytes;
  }

  /** Each rank takes what all have sent it, in a way that its seed picks for each message. */
  @ParameterizedTest
  @ValueSource(ints = {1, 2, 3, 5, 9})
  void everyWayToReceiveKeepsEachSendersOrder(int size) {
    List<Integer> active = Ranks.where(size, rank -> size < 5 || rank != 1);
    LocalRanks.threads(
        size,
        group -> {
          int rank = group.rank();
          if (!active.contains(rank)) {
            return;
          }
          var sending =
              onThread(
                  () -> {
                    for (int index = 0; index < 4; index++) {
                      for (int peer : active) {
                        group.sendBytes(bytesOf(rank, peer, index), peer, 7);
                      }
                    }
                    return true;
                  });
          Random random = new Random(rank);
          int[] next = new int[size];
          for (int left = 4 * active.size(); left > 0; left--) {
            Message found = random.nextBoolean() ? group.probe(ANY_SOURCE, 7) : pollFor(group);
            byte[] expected = bytesOf(found.source(), rank, next[found.source()]++);
            assertThat(found).isEqualTo(new Message(found.source(), 7, expected.length));
            assertThat(group.tryProbe(found.source(), 7)).contains(found);
            assertThat(Arrays.mismatch(group.recvBytes(found.source(), 7), expected)).isEqualTo(-1);
          }
          sending.join();
          assertThat(group.tryProbe(rank, 7)).isEmpty();
          group.barrier();
        });
  }

  private static Message pollFor(ProcessGroup group) throws Exception {
    eventually("a message has come", () -> group.tryProbe(ANY_SOURCE, 7).isPresent());
    return group.tryProbe(ANY_SOURCE, 7).orElseThrow();
  }

  @Test
  void aProbeFindsAMessageBehindMoreThanTheSenderHasCreditFor() {
    LocalRanks.threads(
        2,
        group -> {
          if (group.rank() == 1) {
            IntStream.range(0, 100).forEach(_ -> group.isend(Tensor.of(new byte[30_000]), 0, 1));
            group.sendBytes(new byte[3], 0, 7);
          } else {
            assertThat(pollFor(group).count()).isEqualTo(3);
            assertThat(group.recvBytes(1, 7)).hasSize(3);
            IntStream.range(0, 100).forEach(_ -> assertThat(group.recvBytes(1, 1)).hasSize(30_000));
          }
          group.barrier();
        });
  }

  @Test
  void aCancelledReceiveLeavesTheMessageToTheNext() {
    LocalRanks.threads(
        1,
        group -> {
          int[][] into = new int[4][1];
          List<Work<Message>> receives =
              Arrays.stream(into).map(each -> group.irecv(Tensor.of(each), 0)).toList();
          var future = receives.getFirst().future();
          assertThat(receives.get(2).cancel()).isTrue();
          assertThat(receives.get(0).cancel()).isTrue();
          assertThat(receives.get(0).cancel()).isFalse();
          assertThatThrownBy(receives.get(0)::await).isInstanceOf(CancellationException.class);
          assertThatThrownBy(future::join).isInstanceOf(CancellationException.class);
          group.send(Tensor.of(new int[] {5}), 0);
          group.send(Tensor.of(new int[] {6}), 0);
          receives.get(3).await();
          assertThat(into).isDeepEqualTo(new int[][] {{0}, {5}, {0}, {6}});
          assertThat(receives.get(1).cancel()).isFalse();

          Work<Message> send = group.isend(Tensor.of(new int[100_000]), 0);
          assertThat(send.cancel()).isFalse();
          assertThat(group.recv(Tensor.of(new int[100_000]), 0).count()).isEqualTo(100_000);
          assertThat(group.stats().failures()).isZero();
        });
  }

  @Test
  void aReceivesOwnTimeoutReplacesTheGroups() {
    LocalRanks.threads(
        1,
        options -> options.timeout(Duration.ofSeconds(2)),
        group -> {
          ProcessGroup own = group.subgroup(List.of(0));
          Work<Message> patient = own.irecv(Tensor.of(new byte[1]), 0, 1, ProcessGroup.NO_TIMEOUT);
          Work<Message> plain = group.irecv(Tensor.of(new byte[1]), 0, 1);
          assertThatThrownBy(() -> own.recvBytes(0, 2, Duration.ofMillis(30)))
              .isInstanceOf(OperationTimeoutException.class)
              .hasMessageContaining("its timeout of 30ms");
          assertThatThrownBy(() -> group.probe(0, 2, Duration.ZERO))
              .isInstanceOf(OperationTimeoutException.class);
          assertThatThrownBy(plain::await).isInstanceOf(OperationTimeoutException.class);
          own.sendBytes(new byte[1], 0, 1);
          own.sendBytes(new byte[2], 0, 2);
          assertThat(patient.await().count()).isOne();
          assertThat(own.recvBytes(0, 2)).hasSize(2);
          assertThatThrownBy(() -> group.probe(0, 2, Duration.ofSeconds(-1)))
              .hasMessageContaining("NO_TIMEOUT");
        });
  }

  @Test
  void bytesMustBeSentAsBytes() {
    LocalRanks.threads(
        1,
        group -> {
          group.send(Tensor.of(new float[2]), 0);
          assertThatThrownBy(() -> group.recvBytes(0))
              .hasMessageContainingAll("2 x FLOAT32", "sendBytes");
        });
  }

  @Test
  void aLossEndsTheReceivesThatWaitOrElseTheNextAfterTheLostRanksMessages() {
    CountDownLatch posted = new CountDownLatch(1);
    CountDownLatch reported = new CountDownLatch(1);
    LocalRanks.threads(
        4,
        group -> {
          switch (group.rank()) {
            case 0 -> watchLosses(group, posted, reported);
            case 1 -> posted.await();
            case 2 -> {
              reported.await();
              group.sendBytes(new byte[2], 0);
            }
            default -> group.sendBytes(group.recvBytes(0), 0);
          }
        });
  }

  private static void watchLosses(
      ProcessGroup group, CountDownLatch posted, CountDownLatch reported) {
    Work<Message> one = group.irecv(Tensor.of(new byte[9]), ANY_SOURCE_OR_LOSS, 1);
    Work<Message> other = group.irecv(Tensor.of(new byte[9]), ANY_SOURCE_OR_LOSS, 2);
    Work<Message> plain = group.irecv(Tensor.of(new byte[9]), ANY_SOURCE, 3);
    posted.countDown();
    assertLost(one::await, 1);
    assertLost(other::await, 1);
    assertThat(plain.cancel()).isTrue();
    assertThat(group.tryProbe(ANY_SOURCE_OR_LOSS, 0)).isEmpty();

    reported.countDown();
    assertLost(() -> group.recvBytes(2, 9), 2); // A receive that names the rank reports nothing.
    assertThat(group.recvBytes(ANY_SOURCE_OR_LOSS)).hasSize(2);
    assertLost(() -> group.probe(ANY_SOURCE_OR_LOSS), 2);
    group.sendBytes(new byte[3], 3);
    assertThat(group.recvBytes(ANY_SOURCE_OR_LOSS)).hasSize(3);
  }

  private static void assertLost(Runnable receive, int rank) {
    assertThatThrownBy(receive::run)
        .isInstanceOfSatisfying(
            RankFailedException.class, e -> assertThat(e.ranks()).containsExactly(rank));
  }
}
