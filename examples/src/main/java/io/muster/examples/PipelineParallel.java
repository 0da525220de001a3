package io.muster.examples;

import io.muster.FailurePolicy;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.RevokedException;
import io.muster.core.Tensor;
import io.muster.core.Work;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;

/**
 * Trains a two-layer network on a 2x2 grid of ranks, while one of them is killed and replaced. Run
 * it with {@code muster run -n 4 --max-restarts 1 io.muster.examples.PipelineParallel}.
 *
 * <p>Ranks 0 and 1 are the first pipeline <em>stage</em>, and ranks 2 and 3 the second. Each holds
 * half of its stage's layer. Activations go down a <em>pipe</em> (0 to 2, 1 to 3), and their
 * gradients come back. No rank can do another's work, so a loss revokes the group, which ends every
 * rank's wait, and the job stops until the replacement has come. Every step ends with an all-gather
 * of the weights, which gives the step one outcome and every rank a checkpoint.
 */
public final class PipelineParallel {
  private static final int RANKS = 4;
  private static final int STEPS = 120;
  private static final int KILL_AT_STEP = 50;
  private static final int VICTIM = 3;
  private static final int MICRO_BATCHES = 4;

  private final ProcessGroup world;
  private final Dataset data = Dataset.clusters(2048, HalfLayer.WIDTH, 10, 1);
  private final boolean killsItself;

  // The job's state after the last step that was committed.
  private float[] checkpoint = HalfLayer.initialWeights(RANKS);
  private final long[] step = {0};

  private PipelineParallel(ProcessGroup world, boolean killsItself) {
    this.world = world;
    this.killsItself = killsItself;
  }

  /** Runs one rank, or its replacement. With {@code --no-kill}, it gives the same weights. */
  public static void main(String[] args) throws Exception {
    GroupOptions options =
        GroupOptions.fromEnvironment().toBuilder().onFailure(FailurePolicy.REVOKE).build();
    try (ProcessGroup world = ProcessGroup.connect(options)) {
      if (world.size() != RANKS) {
        throw new IllegalArgumentException("This example needs 4 ranks: run it with -n 4.");
      }
      boolean kill =
          !List.of(args).contains("--no-kill") && world.isMember() && world.rank() == VICTIM;
      new PipelineParallel(world, kill).run();
    }
  }

  private void run() throws Exception {
    if (!world.isMember()) {
      world.join();
      recover(false);
      System.out.println("rejoined at step " + step[0]);
    }
    while (step[0] < STEPS) {
      int stage = world.rank() / 2;
      int half = world.rank() % 2;
      try (ProcessGroup layer = world.subgroup(List.of(2 * stage, 2 * stage + 1));
          ProcessGroup pipe = world.subgroup(List.of(half, half + 2))) {
        train(layer, pipe);
      } catch (RankFailedException | RevokedException e) {
        System.out.println("step " + step[0] + ": " + e.getMessage());
        recover(true);
      }
    }
    System.out.printf(
        "finished %d steps with weights %08x%n", step[0], Arrays.hashCode(checkpoint));
  }

  /** Refills the empty slots, and gives everyone the state. It starts over at a further loss. */
  private void recover(boolean hasState) {
    for (boolean revoked = hasState; ; revoked = true) {
      try {
        if (revoked) {
          world.resume();
        }
        while (world.view().active().size() < RANKS) {
          List<Integer> active = world.view().active();
          world.recoverRanks(
              IntStream.range(0, RANKS).filter(rank -> !active.contains(rank)).toArray());
        }
        int[] source = {hasState ? world.rank() : RANKS};
        world.allReduce(Tensor.of(source), ReduceOp.MIN);
        world.broadcast(Tensor.of(checkpoint), source[0]);
        world.broadcast(Tensor.of(step), source[0]);
        return;
      } catch (RankFailedException | RevokedException e) {
        System.out.println(e.getMessage());
      }
    }
  }

  private void train(ProcessGroup layer, ProcessGroup pipe) throws Exception {
    while (step[0] < STEPS) {
      HalfLayer own = new HalfLayer(checkpoint, world.rank());
      if (pipe.rank() == 0) {
        firstStage(own, layer, pipe);
      } else {
        secondStage(own, layer, pipe);
      }
      float[] next = new float[checkpoint.length];
      world.allGather(Tensor.of(own.updatedWeights()), Tensor.of(next));
      checkpoint = next;
      step[0]++;
    }
  }

  private int firstSample(int microBatch) {
    return (int) ((step[0] * MICRO_BATCHES + microBatch) * HalfLayer.BATCH % data.size());
  }

  /** Sends all micro-batches forward, so that the second stage works while this one does. */
  private void firstStage(HalfLayer own, ProcessGroup layer, ProcessGroup pipe) {
    List<float[]> outputs = new ArrayList<>();
    List<Work<Message>> sends = new ArrayList<>();
    for (int micro = 0; micro < MICRO_BATCHES; micro++) {
      outputs.add(forward(own, layer, HalfLayer.features(data, firstSample(micro))));
      HalfLayer.rectify(outputs.get(micro), outputs.get(micro));
      sends.add(pipe.isend(Tensor.of(outputs.get(micro)), 1, micro));
    }
    for (int micro = 0; micro < MICRO_BATCHES; micro++) {
      float[] gradient = new float[HalfLayer.ACTIVATIONS];
      pipe.recv(Tensor.of(gradient), 1, micro);
      HalfLayer.rectify(gradient, outputs.get(micro));
      own.backward(HalfLayer.features(data, firstSample(micro)), gradient);
    }
    sends.forEach(Work::await);
  }

  private void secondStage(HalfLayer own, ProcessGroup layer, ProcessGroup pipe) throws Exception {
    double loss = 0;
    for (int micro = 0; micro < MICRO_BATCHES; micro++) {
      float[] input = new float[HalfLayer.ACTIVATIONS];
      pipe.recv(Tensor.of(input), 0, micro);
      if (killsItself && step[0] == KILL_AT_STEP && micro == 1) {
        Kill.thisProcess("step " + step[0]);
      }
      float[] logits = forward(own, layer, input);
      loss += HalfLayer.toLossGradient(logits, data, firstSample(micro)) / MICRO_BATCHES;
      float[] gradient = own.backward(input, logits);
      layer.allReduce(Tensor.of(gradient), ReduceOp.SUM);
      pipe.send(Tensor.of(gradient), 0, micro);
    }
    if (layer.rank() == 0 && (step[0] % 20 == 0 || step[0] == STEPS - 1)) {
      System.out.printf(Locale.ROOT, "step %3d: loss %.3f%n", step[0], loss);
    }
  }

  private static float[] forward(HalfLayer own, ProcessGroup layer, float[] input) {
    float[] output = new float[HalfLayer.ACTIVATIONS];
    layer.allGather(Tensor.of(own.forward(input)), Tensor.of(output));
    return output;
  }
}
