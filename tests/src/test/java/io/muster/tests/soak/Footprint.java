package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.internal.Ranks;
import io.muster.tests.Exercise;
import io.muster.tests.Shell;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * One rank of {@code bin/soak scale} and {@code bin/soak costs}, which measures its own start-up
 * time, memory, threads and file descriptors after some checked all-reduces. Rank 0 prints the
 * medians over all ranks. The argument is when the launcher was started, in milliseconds since
 * 1970.
 */
public final class Footprint {
  private Footprint() {}

  public static void main(String[] args) throws IOException {
    try (ProcessGroup group = ProcessGroup.connect()) {
      group.allReduce(Tensor.of(new float[2]), ReduceOp.SUM);
      long startUpMs = System.currentTimeMillis() - Long.parseLong(args[0]);
      for (int count : new int[] {2, 256, 16 * 1024, 256 * 1024, 256 * 1024}) {
        check(group, count);
      }
      long[] own = {
        startUpMs,
        procField("smaps_rollup", "Pss") / 1024,
        procField("smaps_rollup", "Pss_Shmem") / 1024,
        procField("status", "Threads"),
        Thread.getAllStackTraces().keySet().stream()
            .filter(thread -> thread.getName().startsWith("muster-"))
            .count(),
        new File("/proc/self/fd").list().length
      };
      long[] all = new long[own.length * group.size()];
      group.allGather(Tensor.of(own), Tensor.of(all));
      Object[] medians = new Object[own.length];
      Arrays.setAll(
          medians,
          i ->
              IntStream.range(0, group.size())
                  .mapToLong(rank -> all[rank * own.length + i])
                  .sorted()
                  .toArray()[group.size() / 2]);
      if (group.rank() == 0) {
        System.out.printf(
            group.view().active().size()
                + " ranks, each: first all-reduce after %d ms, %d MiB of which %d shared, %d threads of which %d Muster's, %d descriptors%n",
            medians);
      }
    }
  }

  private static void check(ProcessGroup group, int count) {
    Exercise sum = Exercise.allReduce(count, count);
    int[] data = sum.input(group.rank());
    sum.run(group, data, data);
    if (!Arrays.equals(data, sum.expected(0, Ranks.where(group.size(), _ -> true)))) {
      throw new AssertionError("Wrong result of " + sum);
    }
  }

  /** Returns the number in a named line of a file in {@code /proc/self}. */
  static long procField(String file, String name) throws IOException {
    return Long.parseLong(
        Shell.all("(?m)^" + name + ":\\s+(\\d+)", Files.readString(Path.of("/proc/self", file)))
            .getFirst());
  }
}
