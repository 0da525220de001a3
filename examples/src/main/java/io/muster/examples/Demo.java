package io.muster.examples;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import java.util.List;
import java.util.Locale;
import java.util.Random;

/** What {@code muster demo} runs: a batched ring, then data-parallel training. */
public final class Demo {
  private static final int FEATURES = 32;
  private static final int CLASSES = 10;
  private static final int STEPS = 200;

  private Demo() {}

  /** Runs one rank. */
  public static void main(String[] args) {
    try (ProcessGroup group = ProcessGroup.connect()) {
      passRoundTheRing(group);
      train(group);
    }
  }

  private static void passRoundTheRing(ProcessGroup group) {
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

  private static void train(ProcessGroup group) {
    Dataset shard = Dataset.clusters(2000, FEATURES, CLASSES, 1 + group.rank());
    SoftmaxModel model = new SoftmaxModel(FEATURES, CLASSES);
    Random random = new Random(group.rank());

    for (int step = 1; step <= STEPS; step++) {
      double[] loss = {model.backward(shard, random.ints(32, 0, shard.size()).toArray())};
      group.allReduce(Tensor.of(model.gradient), ReduceOp.AVG);
      model.step(0.1f);

      if (step == 1 || step % 50 == 0) {
        Outcome outcome = group.allReduce(Tensor.of(loss), ReduceOp.AVG);
        if (group.rank() == 0) {
          System.out.printf(
              Locale.ROOT,
              "step %3d: loss %.3f over ranks %s%n",
              step,
              loss[0],
              outcome.contributors());
        }
      }
    }
    double accuracy = model.accuracy(group, Dataset.clusters(2000, FEATURES, CLASSES, 0));
    System.out.printf(
        Locale.ROOT,
        "test accuracy %.3f, identical weights %s%n",
        accuracy,
        model.checkIdentical(group, 0));
  }
}
