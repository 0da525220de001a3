package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.workspace.UndoCopy;
import io.muster.testing.LocalRanks;
import io.muster.transport.host.ShmDirectory;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Large all-reduces, which ranks of one host run on each other's shared buffers. */
class SharedStagingTest {
  private static final int SLOTS_BYTES = 1 << 20;

  /**
   * Counts this process's mappings of shared buffers for a tensor of this size, whose files are
   * gone.
   */
  private static long sharedBuffersFor(long bytes) throws IOException {
    try (Stream<String> maps = Files.lines(Path.of("/proc/self/maps"))) {
      return maps.filter(
              line -> line.contains(ShmDirectory.folderPrefix()) && line.endsWith("(deleted)"))
          .map(line -> line.split("[- ]"))
          .filter(
              range ->
                  Long.parseLong(range[1], 16) - Long.parseLong(range[0], 16)
                      == SLOTS_BYTES + bytes)
          .count();
    }
  }

  /** Ranks are threads, so what one counts is everybody's. */
  private static void expectSharedBuffers(ProcessGroup group, long bytes, int each)
      throws IOException {
    group.barrier();
    assertThat(sharedBuffersFor(bytes)).isEqualTo((long) each * group.size());
    group.barrier();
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
  void oneSharedBufferServesEverySizeFromTheFirstCallAndGoesWithItsGroup() throws IOException {
    LocalRanks.threads(
        3,
        group -> {
          sum(group, 100, 0, true, false);
          expectSharedBuffers(group, UndoCopy.MAX_RETAINED_BYTES, 0);
          for (int count : List.of(5_000, 500_000, 70_000, 900_000)) {
            sum(group, count, count, true, false);
            expectSharedBuffers(group, UndoCopy.MAX_RETAINED_BYTES, 3);
          }
        });
    assertThat(sharedBuffersFor(UndoCopy.MAX_RETAINED_BYTES)).isZero();
  }

  @Test
  void aHugeSharedBufferIsGivenBackOnceItsCallsStop() {
    long bytes = UndoCopy.MAX_RETAINED_BYTES + (1 << 16);
    assumeTrue(ShmDirectory.freeBytes() > 8 * bytes, "/dev/shm is too small");
    LocalRanks.threads(
        2,
        group -> {
          try (Tensor huge = Tensor.allocate(DType.INT8, bytes)) {
            group.allReduce(huge, ReduceOp.SUM);
            group.allReduce(huge, ReduceOp.SUM);
          }
          expectSharedBuffers(group, bytes, 2);
          for (int turn = 0; turn < UndoCopy.RETENTION_CALLS; turn++) {
            group.barrier();
          }
          expectSharedBuffers(group, bytes, 0);
          for (int turn = 0; turn < 3; turn++) {
            sum(group, 100_000, turn, true, false);
          }
        });
  }
}
