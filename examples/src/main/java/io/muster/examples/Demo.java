package io.muster.examples;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.state.ElasticState;
import java.util.List;
import java.util.Locale;
import java.util.Random;

/**
 * What {@code muster demo} runs: a batched ring, then data-parallel training in which a rank is
 * killed and replaced.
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
  private boolean isRejoining;

  private final SoftmaxModel model = new SoftmaxModel(FEATURES, CLASSES);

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
    isRejoining = !group.isMember();
    ElasticState state = new ElasticState(group).register("weights", Tensor.of(model.weights));
    // The demo goes on until the replacement has come; a real job would call run once.
    long steps = STEPS;
    while (state.run(steps, this::trainOneStep)
        && (steps < state.step() || (kills && group.view().active().size() < group.size()))) {
      steps++;
    }
    double accuracy = model.accuracy(group, Dataset.clusters(2000, FEATURES, CLASSES, 0));
    System.out.printf(
        Locale.ROOT,
        "test accuracy %.3f, identical weights %s%n",
        accuracy,
        model.checkIdentical(group));
    return accuracy;
  }

  private void trainOneStep(long completed) throws Exception {
    long step = completed + 1;
    if (isRejoining) {
      isRejoining = false;
      System.out.println("rejoined, and was given the weights of step " + completed);
    }
    double[] loss = {model.backward(shard, random.ints(32, 0, shard.size()).toArray())};
    Thread.sleep(15); // Stands in for a larger model.
    if (step == KILL_AT_STEP && kills && group.size() > 1 && group.rank() == group.size() / 2) {
      Kill.thisProcess("step " + step);
    }
    Outcome outcome = group.allReduce(Tensor.of(model.gradient), ReduceOp.AVG);
    model.step(0.1f);

    if (step == 1 || step % 25 == 0) {
      group.allReduce(Tensor.of(loss), ReduceOp.AVG);
      if (group.rank() == outcome.contributors().getFirst()) {
        System.out.printf(
            Locale.ROOT,
            "step %3d: loss %.3f over ranks %s%n",
            step,
            loss[0],
            outcome.contributors());
      }
    }
  }
}
