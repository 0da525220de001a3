package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.core.workspace.UndoCopy;
import io.muster.testing.LocalRanks;
import io.muster.transport.host.ShmDirectory;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.function.BiConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Large all-reduces, which ranks of one host run on each other's shared heaps. */
class SharedStagingTest {
  /**
   * Returns the bytes of shared memory that are in use, as all ranks see them between two calls.
   */
  private static long usedBytes(ProcessGroup group) {
    group.barrier();
    long used = -ShmDirectory.freeBytes();
    group.barrier();
    return used;
  }

  private static void sum(
      ProcessGroup group, int count, int turn, boolean inPlace, boolean onHeap) {
    int[] own = Fixtures.pattern(count, turn + group.rank());
    try (Arena arena = Arena.ofShared()) {
      MemorySegment in =
          onHeap ? MemorySegment.ofArray(own) : arena.allocateFrom(ValueLayout.JAVA_INT, own);
      MemorySegment out = inPlace ? in : arena.allocate(ValueLayout.JAVA_INT, count);
      group.allReduce(Tensor.wrap(in, DType.INT32), Tensor.wrap(out, DType.INT32), ReduceOp.SUM);
      int size = group.size();
      int[] expected = Fixtures.pattern(count, turn);
      Arrays.setAll(expected, i -> size * expected[i] + size * (size - 1) / 2);
      assertThat(Arrays.mismatch(out.toArray(ValueLayout.JAVA_INT), expected))
          .as("turn " + turn)
          .isEqualTo(-1);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 5})
  void eachRankPassesItsTensorsAsItLikes(int size) {
    LocalRanks.threads(
        size,
        group -> {
          Random common = new Random(size);
          Random own = new Random(100 + group.rank());
          for (int turn = 0; turn < 40; turn++) {
            sum(
                group,
                16_000 + common.nextInt(turn < 20 ? 100_000 : 1_500_000),
                turn,
                own.nextInt(4) > 0,
                own.nextBoolean());
          }
        });
  }

  @Test
  void aHugeUndoCopyIsGivenBackOnceItsCallsStop() {
    long bytes = 2 * UndoCopy.MAX_RETAINED_BYTES;
    assumeTrue(ShmDirectory.freeBytes() > 8 * bytes, "/dev/shm is too small");
    LocalRanks.threads(
        2,
        group -> {
          long before = usedBytes(group);
          try (Tensor huge = Tensor.allocate(DType.INT8, bytes)) {
            group.allReduce(huge, ReduceOp.SUM);
            group.allReduce(huge, ReduceOp.SUM);
          }
          assertThat(usedBytes(group) - before).isBetween(2 * bytes, 3 * bytes);

          for (int turn = 0; turn < UndoCopy.RETENTION_CALLS; turn++) {
            group.barrier();
          }
          assertThat(usedBytes(group) - before).isLessThan(bytes / 4);
          sum(group, 100_000, 0, true, false);
        });
  }

  @ParameterizedTest
  @CsvSource({"2, AUTO", "3, AUTO", "3, IPC", "2, TCP"})
  void sharedTensorsServeEveryCallAndOutliveAViewAndTheGroup(int size, Transport transport) {
    int count = 100_000;
    LocalRanks.threads(
        size,
        options -> options.transport(transport),
        group -> {
          try (Tensor in = group.allocate(DType.INT32, size, count);
              Tensor out = group.allocate(DType.INT32, size, count)) {
            assertThat(out.segment().isMapped()).isEqualTo(transport != Transport.TCP);
            in.segment()
                .copyFrom(MemorySegment.ofArray(Fixtures.pattern(size * count, group.rank())));
            List<BiConsumer<Tensor, Tensor>> calls =
                List.of(
                    (from, to) -> group.allReduce(from, to, ReduceOp.SUM),
                    (from, to) -> group.reduceScatter(from, to.slice(1, count), ReduceOp.MAX),
                    (from, to) -> group.allGather(from.slice(7, count), to),
                    group::allToAll,
                    (_, to) -> group.allReduce(to, ReduceOp.SUM),
                    (_, to) -> group.broadcast(to, 1),
                    (from, to) ->
                        group
                            .batch(
                                List.of(
                                    P2pOp.send(from, (group.rank() + 1) % size),
                                    P2pOp.recv(to, ProcessGroup.ANY_SOURCE)))
                            .forEach(Work::await));
            int[] ordinaryIn = in.segment().toArray(ValueLayout.JAVA_INT);
            int[] ordinaryOut = new int[size * count];
            for (BiConsumer<Tensor, Tensor> call : calls) {
              call.accept(in, out);
              call.accept(Tensor.of(ordinaryIn), Tensor.of(ordinaryOut));
              assertThat(out.segment().mismatch(MemorySegment.ofArray(ordinaryOut)))
                  .as("call %d", calls.indexOf(call))
                  .isEqualTo(-1);
            }

            if (group.rank() == 0) {
              group.close();
              assertThat(in.segment().mismatch(MemorySegment.ofArray(ordinaryIn))).isEqualTo(-1);
            } else {
              group.allReduce(in, out, ReduceOp.MIN);
              assertThat(
                      out.segment()
                          .mismatch(MemorySegment.ofArray(Fixtures.pattern(size * count, 1))))
                  .isEqualTo(-1);
            }
          }
        });
  }

  /** Rank 0 has sent its references by the time it closes the tensor. */
  @Test
  void closingASharedTensorThatAPeerHasYetToReadFailsTheCallOnBoth() {
    CountDownLatch closed = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        group -> {
          Tensor in = group.allocate(DType.INT32, 50_000);
          try (Tensor out = group.allocate(DType.INT32, 25_000)) {
            if (group.rank() == 1) {
              closed.await();
            }
            Work<Outcome> work = group.async().reduceScatter(in, out, ReduceOp.SUM);
            if (group.rank() == 0) {
              in.close();
              closed.countDown();
            }
            assertThatThrownBy(work::await).isInstanceOf(MusterException.class);
            in.close();
            group.barrier();
          }
        });
  }
}
