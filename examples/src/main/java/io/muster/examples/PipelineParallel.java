package io.muster.examples;

import io.muster.FailurePolicy;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.state.ElasticState;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/**
 * Trains a two-layer network on a 2x2 grid of ranks, while one of them is killed and replaced. Run
 * it with {@code muster run -n 4 --max-restarts 1 io.muster.examples.PipelineParallel}.
 *
 * <p>Ranks 0 and 1 are the first pipeline <em>stage</em>, and ranks 2 and 3 the second. Each holds
 * half of its stage's layer. Activations go down a <em>pipe</em> (0 to 2, 1 to 3), and their
 * gradients come back. No rank can do another's work, so each half layer is a shard of the {@link
 * ElasticState}: after a loss the job waits for the replacement, and takes that step again.
 */
public final class PipelineParallel {
  private static final int RANKS = 4;
  private static final int STEPS = 120;
  private static final int KILL_AT_STEP = 50;
  private static final int VICTIM = 3;
  private static final int MICRO_BATCHES = 4;

  private final ProcessGroup world;
  private final ProcessGroup layer;
  private final ProcessGroup pipe;
  private final Dataset data = Dataset.clusters(2048, HalfLayer.WIDTH, 10, 1);
  private final boolean killsItself;

  private final HalfLayer own;

  /** The step that is being taken. */
  private long step;

  private PipelineParallel(ProcessGroup world, boolean killsItself) {
    this.world = world;
    this.killsItself = killsItself;
    own = new HalfLayer(world.rank());
    layer = world.elasticSubgroup(world.rank() < 2 ? List.of(0, 1) : List.of(2, 3));
    pipe = world.elasticSubgroup(List.of(layer.rank(), layer.rank() + 2));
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
    boolean isReplacement = !world.isMember();
    ElasticState state = new ElasticState(world).registerShard("weights", Tensor.of(own.weights));
    if (isReplacement && state.run(0, _ -> {})) {
      System.out.println("rejoined at step " + state.step());
    }
    if (state.run(STEPS, this::train)) {
      float[] all = new float[RANKS * own.weights.length];
      world.allGather(Tensor.of(own.weights), Tensor.of(all));
      System.out.printf(
          "finished %d steps with weights %08x%n", state.step(), Arrays.hashCode(all));
    }
  }

  private void train(long number) throws Exception {
    step = number;
    own.zeroGradient();
    if (pipe.rank() == 0) {
      firstStage();
    } else {
      secondStage();
    }
    own.update();
  }

  private int firstSample(int microBatch) {
    return (int) ((step * MICRO_BATCHES + microBatch) * HalfLayer.BATCH % data.size());
  }

  /** Sends all micro-batches forward, so that the second stage works while this one does. */
  private void firstStage() {
    List<float[]> outputs = new ArrayList<>();
    List<Work<Message>> sends = new ArrayList<>();
    for (int micro = 0; micro < MICRO_BATCHES; micro++) {
      outputs.add(forward(HalfLayer.features(data, firstSample(micro))));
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

  private void secondStage() throws Exception {
    double loss = 0;
    for (int micro = 0; micro < MICRO_BATCHES; micro++) {
      float[] input = new float[HalfLayer.ACTIVATIONS];
      pipe.recv(Tensor.of(input), 0, micro);
      if (killsItself && step == KILL_AT_STEP && micro == 1) {
        Kill.thisProcess("step " + step);
      }
      float[] logits = forward(input);
      loss += HalfLayer.toLossGradient(logits, data, firstSample(micro)) / MICRO_BATCHES;
      float[] gradient = own.backward(input, logits);
      layer.allReduce(Tensor.of(gradient), ReduceOp.SUM);
      pipe.send(Tensor.of(gradient), 0, micro);
    }
    if (layer.rank() == 0 && (step % 20 == 0 || step == STEPS - 1)) {
      System.out.printf(Locale.ROOT, "step %3d: loss %.3f%n", step, loss);
    }
  }

  private float[] forward(float[] input) {
    float[] output = new float[HalfLayer.ACTIVATIONS];
    layer.allGather(Tensor.of(own.forward(input)), Tensor.of(output));
    return output;
  }
}
