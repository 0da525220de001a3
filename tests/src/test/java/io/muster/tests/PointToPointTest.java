package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import io.muster.transport.Frame;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CyclicBarrier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

class PointToPointTest {
  private static final int FRAME = Frame.MAX_PAYLOAD_BYTES / Integer.BYTES;
  private static final int LONG = 10 * FRAME;

  @ParameterizedTest
  @EnumSource(Transport.class)
  void messagesOfEveryLengthKeepTheirOrder(Transport transport) {
    int[] counts = {LONG, 0, 1, FRAME + 1, FRAME - 1, FRAME, 2 * FRAME, 2 * FRAME + 1, 3};
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          int peer = 1 - group.rank();
          List<Work<Message>> sends =
              Arrays.stream(counts)
                  .mapToObj(count -> group.isend(Tensor.of(pattern(count, count)), peer, -7))
                  .toList();
          for (int count : counts) {
            int[] data = new int[LONG];
            assertThat(group.recv(Tensor.of(data), peer, -7))
                .isEqualTo(new Message(peer, -7, count));
            assertThat(data).isEqualTo(Arrays.copyOf(pattern(count, count), LONG));
          }
          assertThat(sends.getFirst().await()).isEqualTo(new Message(group.rank(), -7, LONG));
        });
  }

  @ParameterizedTest
  @CsvSource({"AUTO, 1", "AUTO, 3", "AUTO, 5", "AUTO, 8", "IPC, 3", "TCP, 3"})
  void aBatchedRingOf32MiB(Transport transport, int size) {
    int count = 8 << 20;
    LocalRanks.threads(
        size,
        options -> options.transport(transport),
        group -> {
          int previous = Math.floorMod(group.rank() - 1, size);
          int[] received = new int[count];
          group
              .batch(
                  List.of(
                      P2pOp.send(
                          Tensor.of(pattern(count, group.rank())), (group.rank() + 1) % size),
                      P2pOp.recv(Tensor.of(received), previous)))
              .forEach(Work::await);
          assertThat(Arrays.mismatch(received, pattern(count, previous))).isEqualTo(-1);
        });
  }

  @Test
  void anySourceKeepsEachSendersOrder() {
    LocalRanks.threads(
        4,
        group -> {
          int[] data = new int[LONG];
          int[] nextFrom = new int[4];
          for (int i = 0; i < (group.rank() == 0 ? 300 : 100); i++) {
            if (group.rank() == 0) {
              int source = group.recv(Tensor.of(data), ProcessGroup.ANY_SOURCE).source();
              assertThat(data[0]).isEqualTo(1000 * source + nextFrom[source]++);
            } else {
              group.send(Tensor.of(pattern(i % 10 == 0 ? LONG : 1, 1000 * group.rank() + i)), 0);
            }
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {8, LONG})
  void aMessageThatDoesNotFitSparesTheNext(int count) {
    LocalRanks.threads(
        2,
        group -> {
          if (group.rank() == 0) {
            for (int seed = 1; seed <= 3; seed++) {
              group.send(Tensor.of(pattern(count, seed)), 1);
            }
            return;
          }
          int[] data = new int[count];
          assertThatThrownBy(() -> group.recv(Tensor.of(data).slice(0, 4), 0))
              .isInstanceOf(MusterException.class)
              .hasMessageContainingAll("4 x INT32", count + " x INT32");
          assertThatThrownBy(() -> group.recv(Tensor.of(new float[count]), 0))
              .hasMessageContainingAll("FLOAT32", "INT32");
          assertThat(data).containsOnly(0);
          group.recv(Tensor.of(data), 0);
          assertThat(data).isEqualTo(pattern(count, 3));
        });
  }

  @ParameterizedTest
  @EnumSource(Transport.class)
  void aSlowReceiverHoldsTheSenderBackButBlocksNothingElse(Transport transport) {
    int messages = 5000;
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          int[] data = new int[256];
          if (group.rank() == 0) {
            List<Work<Message>> flood =
                IntStream.range(0, messages)
                    .mapToObj(i -> group.isend(Tensor.of(pattern(256, i)), 1, 1))
                    .toList();
            group.send(Tensor.of(pattern(256, -1)), 1, 2);
            group.barrier();
            assertThat(flood.stream().filter(Work::isDone).count() * 1024)
                .isBetween(1L << 19, 1L << 20);
            group.barrier();
            flood.forEach(Work::await);
          } else {
            group.recv(Tensor.of(data), ProcessGroup.ANY_SOURCE, 2);
            assertThat(data).isEqualTo(pattern(256, -1));
            group.barrier();
            group.barrier();
            for (int i = 0; i < messages; i++) {
              group.recv(Tensor.of(data), 0, 1);
              assertThat(data).isEqualTo(pattern(256, i));
            }
          }
        });
  }

  /** Far more than the credit, received in an order of tags that the sender does not know. */
  @ParameterizedTest
  @ValueSource(longs = {1, 2, 3})
  void tagsMayBeReceivedInAnyOrder(long seed) {
    Random random = new Random(seed);
    int[] tags = random.ints(1500, 0, 40).toArray();
    int[] counts = random.ints(tags.length, 0, FRAME * 5 / 4).toArray();
    List<Integer> order = new ArrayList<>(Arrays.stream(tags).boxed().toList());
    Collections.shuffle(order, random);
    LocalRanks.threads(
        2,
        group -> {
          int peer = 1 - group.rank();
          Map<Integer, Queue<Integer>> byTag = new HashMap<>();
          for (int i = 0; i < tags.length; i++) {
            byTag.computeIfAbsent(tags[i], _ -> new ArrayDeque<>()).add(i);
            group.isend(Tensor.of(pattern(counts[i], i)), peer, tags[i]);
          }
          for (int tag : order) {
            int i = byTag.get(tag).remove();
            int[] data = new int[counts[i]];
            group.recv(Tensor.of(data), peer, tag);
            assertThat(data).as("seed " + seed).isEqualTo(pattern(counts[i], i));
          }
        });
  }

  @ParameterizedTest
  @EnumSource(Transport.class)
  void messagesPassACollectiveThatOnlyOneRankHasBegun(Transport transport) {
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          Tensor large = Tensor.of(new int[1 << 20]);
          int[] data = pattern(LONG, group.rank());
          if (group.rank() == 0) {
            Work<Outcome> early = group.async().broadcast(large, 0);
            group.send(Tensor.of(data), 1);
            early.await();
          } else {
            group.recv(Tensor.of(data), 0);
            group.broadcast(large, 0);
          }
          assertThat(data).isEqualTo(pattern(LONG, 0));
        });
  }

  @Test
  void workThatNobodyAwaitsFinishes() {
    LocalRanks.threads(
        2,
        group -> {
          int[] data = pattern(1 << 20, group.rank());
          eventually(
              "it is done",
              (group.rank() == 0
                      ? group.isend(Tensor.of(data), 1)
                      : group.irecv(Tensor.of(data), 0))
                  ::isDone);
          assertThat(data).isEqualTo(pattern(1 << 20, 0));
        });
  }

  @ParameterizedTest
  @EnumSource(Transport.class)
  void threadsShareAGroup(Transport transport) {
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          List<CompletableFuture<Integer>> talkers =
              IntStream.range(0, 4)
                  .mapToObj(tag -> Fixtures.onThread(() -> pingPong(group, tag)))
                  .toList();
          for (int i = 0; i < 300; i++) {
            int[] sum = {i};
            group.allReduce(Tensor.of(sum), ReduceOp.SUM);
            assertThat(sum).containsExactly(2 * i);
          }
          assertThat(talkers.stream().map(CompletableFuture::join)).containsOnly(600);
        });
  }

  private static int pingPong(ProcessGroup group, int tag) {
    int[] ball = new int[tag == 0 ? LONG : 1];
    for (int turn = 0; turn < 600; turn++) {
      if (turn % 2 == group.rank()) {
        ball[0]++;
        group.send(Tensor.of(ball), 1 - group.rank(), tag);
      } else {
        group.recv(Tensor.of(ball), 1 - group.rank(), tag);
      }
    }
    return ball[0];
  }

  @Test
  void aTimedOutTransferLeavesNoTrace() {
    CyclicBarrier timedOut = new CyclicBarrier(2);
    LocalRanks.threads(
        2,
        options -> options.timeout(Duration.ofSeconds(3)),
        group -> {
          int peer = 1 - group.rank();
          Work<Message> send = group.isend(Tensor.of(pattern(LONG, 1)), peer, 1);
          Work<Message> receive = group.irecv(Tensor.of(new int[1]), peer, 2);
          assertThat(catchThrowableOfType(OperationTimeoutException.class, send::await).missing())
              .containsExactly(peer);
          assertThatThrownBy(receive::await)
              .isInstanceOf(OperationTimeoutException.class)
              .hasMessageContaining("tag 2");
          timedOut.await();
          // The receive is posted before the withdrawal can have been read.
          for (int tag = 1; tag <= 2; tag++) {
            int[] data = new int[LONG];
            group
                .batch(
                    List.of(
                        P2pOp.recv(Tensor.of(data), peer, tag),
                        P2pOp.send(Tensor.of(pattern(LONG, 2)), peer, tag)))
                .forEach(Work::await);
            assertThat(data).isEqualTo(pattern(LONG, 2));
          }
        });
  }

  @Test
  void aBadBatchStartsNothing() {
    LocalRanks.threads(
        1,
        group -> {
          assertThatThrownBy(
                  () ->
                      group.batch(
                          List.of(
                              P2pOp.send(Tensor.of(new int[] {1}), 0),
                              P2pOp.send(Tensor.of(new int[1]), 1))))
              .isInstanceOf(IllegalArgumentException.class);
          int[] data = {2};
          group.send(Tensor.of(data), 0);
          group.recv(Tensor.of(data), ProcessGroup.ANY_SOURCE);
          assertThat(data).containsExactly(2);
        });
  }

  @Test
  void aBatchToOneselfIsALocalCopyAndMayBeEmpty() {
    LocalRanks.threads(
        2,
        group -> {
          for (int count : new int[] {0, 3, 1 << 20}) {
            int[] copy = new int[count];
            int rank = group.rank();
            group
                .batch(
                    List.of(
                        P2pOp.send(Tensor.of(pattern(count, rank)), rank),
                        P2pOp.recv(Tensor.of(copy), rank)))
                .forEach(Work::await);
            assertThat(copy).isEqualTo(pattern(count, rank));
          }
        });
  }
}
