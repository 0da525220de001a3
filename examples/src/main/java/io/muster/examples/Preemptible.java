package io.muster.examples;

import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.state.ElasticState;
import java.io.IOException;
import java.nio.file.Path;

/**
 * A job for a scheduler that kills, preempts and restarts its processes. Run it with {@code
 * MUSTER_JOINING=auto} and a {@code MUSTER_GRACE_PERIOD}. Usage: {@code CHECKPOINT STEPS}, where
 * all ranks see the same file.
 */
public final class Preemptible {
  private static final int STEPS_PER_CHECKPOINT = 1000;

  private Preemptible() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Path checkpoint = Path.of(args[0]);
    long steps = Long.parseLong(args[1]);
    if (ElasticState.savedStep(checkpoint) >= steps) {
      return; // This process was restarted, and the others have finished meanwhile.
    }
    float[] weights = new float[1000];
    try (ProcessGroup group = ProcessGroup.connect()) {
      ElasticState state =
          new ElasticState(group)
              .register("weights", Tensor.of(weights))
              .useCheckpoint(checkpoint, STEPS_PER_CHECKPOINT);
      state.run(steps, step -> train(group, weights, step));
      System.out.println("saved step " + state.step());
    }
  }

  /** Stands in for a real model: it moves the weights towards the mean of the ranks' numbers. */
  private static void train(ProcessGroup group, float[] weights, long step)
      throws InterruptedException {
    Thread.sleep(50);
    float[] gradient = new float[weights.length];
    for (int i = 0; i < weights.length; i++) {
      gradient[i] = weights[i] - group.rank();
    }
    Outcome outcome = group.allReduce(Tensor.of(gradient), ReduceOp.AVG);
    for (int i = 0; i < weights.length; i++) {
      weights[i] -= 0.01f * gradient[i];
    }
    System.out.println(
        "step " + (step + 1) + " over " + outcome.contributors() + ", weight " + weights[0]);
  }
}
