package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.Message;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class GpuMessagesTest implements WithGpu {
  private static void assertPattern(Tensor tensor, int seed) {
    byte[] expected = Place.bytesOf(Tensor.of(Fixtures.pattern((int) tensor.count(), seed)));
    assertThat(Arrays.mismatch(Place.bytesOf(tensor), expected)).as("%s", tensor).isEqualTo(-1);
  }

  /**
   * Rank 2 is on the host, and each rank also writes to itself. The receives have room to spare.
   */
  @ParameterizedTest
  @EnumSource(names = {"AUTO", "TCP"})
  void messagesOfEverySizePassBetweenAnyPlaces(Transport transport) {
    int[] counts = {1_400_003, 0, 1, 8176, 8177};
    LocalRanks.threads(
        3,
        options -> options.transport(transport),
        group -> {
          try (Place place = group.rank() == 2 ? Place.HOST : OnGpu.ofRank(group.rank())) {
            List<P2pOp> ops = new ArrayList<>();
            List<Tensor> inbox = new ArrayList<>();
            for (int peer = 0; peer < 3; peer++) {
              for (int count : counts) {
                ops.add(
                    P2pOp.send(place.take(Tensor.of(Fixtures.pattern(count, group.rank()))), peer));
                inbox.add(place.take(Tensor.of(new int[count + 1])));
                ops.add(P2pOp.recv(inbox.getLast(), peer));
              }
            }
            List<Work<Message>> works = group.batch(ops);
            for (int i = 0; i < inbox.size(); i++) {
              int count = counts[i % counts.length];
              assertThat(works.get(2 * i + 1).await().count()).isEqualTo(count);
              assertPattern(inbox.get(i).slice(0, count), i / counts.length);
              assertThat(inbox.get(i).getLong(count)).isZero();
            }
            works.forEach(Work::await);
          }
        });
  }

  @Test
  void aMessageOfManyExportedChunks() {
    LocalRanks.threads(
        2,
        group -> {
          try (OnGpu gpu = OnGpu.ofRank(group.rank())) {
            Tensor data = gpu.take(Tensor.of(Fixtures.pattern(21_000_001, group.rank())));
            if (group.rank() == 0) {
              group.send(data, 1);
            } else {
              group.recv(data, ProcessGroup.ANY_SOURCE);
            }
            assertPattern(data, 0);
          }
        });
  }

  @Test
  void aBusyStreamHoldsUpItsOwnTagAndNothingElse() {
    StandIn.assumeInUse();
    LocalRanks.threads(
        2,
        group -> {
          if (group.rank() == 1) {
            int[] value = new int[1];
            group.recv(Tensor.of(value), 0, 7);
            assertThat(value).containsExactly(3);
            group.barrier();
            for (int expected = 1; expected <= 2; expected++) {
              group.recv(Tensor.of(value), 0);
              assertThat(value).containsExactly(expected);
            }
            return;
          }
          try (OnGpu gpu = new OnGpu(0)) {
            Tensor first = gpu.take(Tensor.of(new int[] {1}));
            StandIn.hold(gpu.rawStream(), true);
            Work<Message> waiting = group.isend(first, 1);
            Work<Message> behind = group.isend(Tensor.of(new int[] {2}), 1);
            group.send(Tensor.of(new int[] {3}), 1, 7);
            group.barrier();
            assertThat(waiting.isDone() || behind.isDone()).isFalse();
            StandIn.hold(gpu.rawStream(), false);
            behind.await();
          }
        });
  }

  /** Either end's tensor is closed once the message has had its RTS. */
  @ParameterizedTest
  @CsvSource({"0, AUTO", "1, AUTO", "0, TCP", "1, TCP"})
  void aTensorClosedUnderAMessageLeavesLaterOnesWhole(int closer, Transport transport) {
    LocalRanks.threads(
        2,
        options -> options.transport(transport),
        group -> {
          try (OnGpu gpu = OnGpu.ofRank(group.rank())) {
            Tensor doomed = gpu.zeros(DType.INT32, 2_000_000);
            Tensor next = gpu.take(Tensor.of(Fixtures.pattern(100_000, group.rank())));
            Supplier<Work<Message>> post =
                () -> group.rank() == 0 ? group.isend(doomed, 1) : group.irecv(doomed, 0);
            Work<Message> work = group.rank() == closer ? post.get() : null;
            if (work != null) {
              doomed.close();
            }
            group.barrier();
            if (work != null) {
              assertThatThrownBy(work::await)
                  .isInstanceOf(IllegalStateException.class)
                  .hasMessageContaining("closed under it");
              if (closer == 0) {
                group.send(next, 1);
              }
            } else if (closer == 0) {
              assertThat(post.get().await().count())
                  .as("it gets the next message")
                  .isEqualTo(next.count());
            } else {
              post.get().await();
            }
            if (group.rank() == 0) {
              group.send(next, 1, 1);
            } else {
              group.recv(next, 0, 1);
            }
            assertPattern(next, 0);
          }
        });
  }
}
