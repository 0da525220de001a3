package io.muster.examples;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import java.util.List;
import java.util.Locale;
import java.util.Random;

/**
 * What {@code muster demo} runs: a batched ring, then data-parallel training in which a rank is
 * killed and replaced. {@link #train} and {@link #shareState} are the elastic training loop to
 * copy.
 */
public final class Demo {
  private static final int FEATURES = 32;
  private static final int CLASSES = 10;
  private static final int STEPS = 200;
  private static final int KILL_AT_STEP = 75;

  private final ProcessGroup group;
  private final boolean kills;
  private final Dataset shard;
  private final Random random = new Random();

  // The job's state, which a joiner must be given.
  private final SoftmaxModel model = new SoftmaxModel(FEATURES, CLASSES);
  private final long[] step = {0};

  private Demo(ProcessGroup group, boolean kills) {
    this.group = group;
    this.kills = kills;
    shard = Dataset.clusters(2000, FEATURES, CLASSES, 1 + group.rank());
  }

  /** Runs one rank, or its replacement. With {@code --kill}, the launcher must restart a rank. */
  public static void main(String[] args) throws Exception {
    try (ProcessGroup group = ProcessGroup.connect()) {
      run(group, List.of(args).contains("--kill"));
    }
  }

  /** Does one rank's part, and returns the model's test accuracy. */
  public static double run(ProcessGroup group, boolean kills) throws Exception {
    if (group.isMember()) {
      exchangeOnRing(group);
    }
    return new Demo(group, kills).train();
  }

  private static void exchangeOnRing(ProcessGroup group) {
    int next = (group.rank() + 1) % group.size();
    int previous = Math.floorMod(group.rank() - 1, group.size());
    long[] sent = {100 + group.rank()};
    long[] received = new long[1];

    group
        .batch(
            List.of(P2pOp.send(Tensor.of(sent), next), P2pOp.recv(Tensor.of(received), previous)))
        .forEach(Work::await);

    System.out.printf(
        "ring: sent %d to rank %d, received %d from rank %d%n",
        sent[0], next, received[0], previous);
  }

  private double train() throws Exception {
    // The demo goes on until the replacement has come; a real job would stop at its last step.
    while (!group.isMember()
        || step[0] < STEPS
        || (kills && group.view().active().size() < group.size())) {
      try {
        if (!group.isMember()) {
          group.join();
          shareState(false);
          System.out.println("rejoined, and was given the weights of step " + step[0]);
          continue;
        }
        trainOneStep();
        if (!group.admitWaiting().isEmpty()) {
          shareState(true);
        }
      } catch (EvictedException e) {
        System.out.println(e.getMessage());
      }
    }
    double accuracy = model.accuracy(group, Dataset.clusters(2000, FEATURES, CLASSES, 0));
    System.out.printf(
        Locale.ROOT,
        "test accuracy %.3f, identical weights %s%n",
        accuracy,
        model.checkIdentical(group));
    return accuracy;
  }

  /** Gives everyone the state of the lowest rank that has it. If that rank dies, it starts over. */
  private void shareState(boolean hasState) {
    while (true) {
      int[] source = {hasState ? group.rank() : Integer.MAX_VALUE};
      group.allReduce(Tensor.of(source), ReduceOp.MIN);
      if (source[0] == Integer.MAX_VALUE) {
        throw new IllegalStateException("Every rank that had the state has died.");
      }
      try {
        group.broadcast(Tensor.of(model.weights), source[0]);
        group.broadcast(Tensor.of(step), source[0]);
        return;
      } catch (RankFailedException e) {
        System.out.println(e.getMessage());
      }
    }
  }

  private void trainOneStep() throws Exception {
    double[] loss = {model.backward(shard, random.ints(32, 0, shard.size()).toArray())};
    Thread.sleep(15); // Stands in for a larger model.
    if (++step[0] == KILL_AT_STEP
        && kills
        && group.size() > 1
        && group.rank() == group.size() / 2) {
      Kill.thisProcess("step " + step[0]);
    }
    Outcome outcome = group.allReduce(Tensor.of(model.gradient), ReduceOp.AVG);
    model.step(0.1f);

    if (step[0] == 1 || step[0] % 25 == 0) {
      group.allReduce(Tensor.of(loss), ReduceOp.AVG);
      if (group.rank() == outcome.contributors().getFirst()) {
        System.out.printf(
            Locale.ROOT,
            "step %3d: loss %.3f over ranks %s%n",
            step[0],
            loss[0],
            outcome.contributors());
      }
    }
  }
}
