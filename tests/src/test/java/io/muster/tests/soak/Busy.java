package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.TimeUnit;

/**
 * One rank of {@code bin/soak busy}, which checks that a busy rank is not mistaken for a silent
 * one. The ranks all-reduce, allocate and force full garbage collections, and the run fails if any
 * of them is dropped. The argument is for how many seconds to run.
 */
public final class Busy {
  private static final int LIVE_OBJECTS = 2_000_000;

  private Busy() {}

  public static void main(String[] args) {
    try (ProcessGroup group = ProcessGroup.connect()) {
      Random random = new Random(group.rank());
      byte[][] live = new byte[LIVE_OBJECTS][];
      Arrays.setAll(live, _ -> new byte[64]);
      float[] data = new float[1 << 20];
      long endNs = System.nanoTime() + TimeUnit.SECONDS.toNanos(Long.parseLong(args[0]));
      long steps = 0;
      long[] collections = {0};
      // The longest collection in milliseconds, and 1 once time is up. One MAX all-reduce shares
      // both, so all ranks stop at the same step.
      long[] longestGcMsAndStop = {0, 0};
      while (longestGcMsAndStop[1] == 0) {
        random.ints(20_000, 0, LIVE_OBJECTS).forEach(i -> live[i] = new byte[64]);
        if (++steps % 40 == 0 || random.nextInt(100) == 0) {
          long startNs = System.nanoTime();
          System.gc();
          collections[0]++;
          longestGcMsAndStop[0] =
              Math.max(longestGcMsAndStop[0], (System.nanoTime() - startNs) / 1_000_000);
        }
        Arrays.fill(data, 1);
        if (group.allReduce(Tensor.of(data), ReduceOp.SUM).epoch() != 0
            || data[data.length - 1] != group.size()) {
          throw new AssertionError("A rank was dropped: " + group.view());
        }
        longestGcMsAndStop[1] = System.nanoTime() - endNs > 0 ? 1 : 0;
        group.allReduce(Tensor.of(longestGcMsAndStop), ReduceOp.MAX);
      }
      group.allReduce(Tensor.of(collections), ReduceOp.SUM);
      if (group.rank() == 0) {
        System.out.printf(
            "%d ranks, %d steps, %d full collections of up to %d ms, %s%n",
            group.size(), steps, collections[0], longestGcMsAndStop[0], group.view());
      }
    }
  }
}
