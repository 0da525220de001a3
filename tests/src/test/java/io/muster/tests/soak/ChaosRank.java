package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.SplittableRandom;

/**
 * One process of {@link Chaos}. It checks every result against its contributors, and every step
 * compares a digest of all outcomes so far with the other ranks'.
 */
public final class ChaosRank {
  private static final int[] COUNTS = {1, 2, 256, 2048, 2049, 16_384, 100_000, 1 << 20};
  private static final int PERIOD = 97;

  private final ProcessGroup group;
  private final int[] data = new int[1 << 20];

  /** The step and the digest. */
  private final long[] state = new long[2];

  private long printedEpoch = -1;

  private ChaosRank(ProcessGroup group) {
    this.group = group;
  }

  public static void main(String[] args) throws InterruptedException {
    try (ProcessGroup group = ProcessGroup.connect()) {
      ChaosRank rank = new ChaosRank(group);
      for (boolean stop = false; !stop; ) {
        try {
          if (!group.isMember()) {
            System.out.println("joining");
            group.join();
            rank.shareState(false);
          }
          stop = rank.step(Files.exists(Path.of(args[0])));
        } catch (EvictedException e) {
          System.out.println("evicted");
        }
      }
    }
  }

  private boolean step(boolean wantsToStop) throws InterruptedException {
    long step = state[0]++;
    int count = COUNTS[new SplittableRandom(step).nextInt(COUNTS.length)];
    for (int i = 0; i < count; i++) {
      data[i] = base(step, i) << group.rank();
    }
    Outcome outcome = group.allReduce(Tensor.of(data).slice(0, count), ReduceOp.SUM);
    int ranks = outcome.contributors().stream().mapToInt(rank -> 1 << rank).sum();
    for (int i = 0; i < count; i++) {
      if (data[i] != base(step, i) * ranks) {
        throw new AssertionError(
            "step " + step + ", element " + i + " is " + data[i] + " in " + outcome);
      }
    }
    state[1] = state[1] * 1_000_003 + outcome.hashCode();

    long[] extremes = {state[0], ~state[0], state[1], ~state[1], wantsToStop ? 1 : 0};
    group.allReduce(Tensor.of(extremes), ReduceOp.MAX);
    if (extremes[0] != ~extremes[1] || extremes[2] != ~extremes[3]) {
      throw new AssertionError("step " + step + ": the ranks have had different outcomes");
    }
    if (outcome.epoch() != printedEpoch || step % 64 == 0) {
      printedEpoch = outcome.epoch();
      System.out.println("step " + step + " " + state[1] + " " + outcome.contributors().size());
    }
    if (extremes[4] == 0 && !group.admitWaiting().isEmpty()) {
      shareState(true);
    }
    if (outcome.contributors().size() < group.size()) {
      Thread.sleep(4); // Leaves the processors to a replacement that is starting.
    }
    return extremes[4] != 0;
  }

  private static int base(long step, int index) {
    return ((int) step + index) % PERIOD + 1;
  }

  private void shareState(boolean hasState) {
    while (true) {
      int[] holder = {hasState ? group.rank() : Integer.MAX_VALUE};
      group.allReduce(Tensor.of(holder), ReduceOp.MIN);
      try {
        group.broadcast(Tensor.of(state), holder[0]);
        return;
      } catch (RankFailedException e) {
        System.out.println("the transfer starts over");
      }
    }
  }
}
