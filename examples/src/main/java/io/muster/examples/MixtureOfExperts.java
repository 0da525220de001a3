package io.muster.examples;

import io.muster.FailurePolicy;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.Received;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;

/**
 * The exchange of an expert-parallel layer. Each rank has one expert, and a gate sends each token
 * to one of them; popular experts get many, and some get none. Run it with {@code muster run -n 4
 * io.muster.examples.MixtureOfExperts}.
 */
public final class MixtureOfExperts {
  private static final int WIDTH = 64;
  private static final int STEPS = 20;

  private final ProcessGroup group;
  private final Random random;
  private long served;

  private MixtureOfExperts(ProcessGroup group) {
    this.group = group;
    random = new Random(group.rank());
  }

  /** Runs one rank, and fails if a token comes back wrong. */
  public static void main(String[] args) {
    // Each expert exists once. Under the default policy, a lost one's tokens would come back as
    // zeros.
    GroupOptions options =
        GroupOptions.fromEnvironment().toBuilder().onFailure(FailurePolicy.REVOKE).build();
    try (ProcessGroup group = ProcessGroup.connect(options)) {
      new MixtureOfExperts(group).run();
    }
  }

  private void run() {
    long[] checked = {0};
    for (int step = 0; step < STEPS; step++) {
      float[][] tokens = new float[random.nextInt(step % 5 == 0 ? 3 : 600)][WIDTH];
      for (float[] token : tokens) {
        for (int i = 0; i < WIDTH; i++) {
          token[i] = (float) random.nextGaussian();
        }
      }
      float[][] results = layer(tokens);
      for (int i = 0; i < tokens.length; i++, checked[0]++) {
        float[] expected = tokens[i].clone();
        applyExpert(gate(tokens[i]), expected);
        if (!Arrays.equals(results[i], expected)) {
          throw new IllegalStateException("Token " + i + " of step " + step + " came back wrong.");
        }
      }
    }
    long[] loads = new long[group.size()];
    group.gather(Tensor.of(new long[] {served}), Tensor.of(loads), 0);
    group.reduce(Tensor.of(checked), ReduceOp.SUM, 0);
    if (group.rank() == 0) {
      System.out.println(
          checked[0] + " tokens came back right; the experts served " + Arrays.toString(loads));
    }
  }

  /** Returns every token as its expert has transformed it. */
  private float[][] layer(float[][] tokens) {
    List<Integer> byExpert =
        IntStream.range(0, tokens.length)
            .boxed()
            .sorted(Comparator.comparingInt(i -> gate(tokens[i])))
            .toList();
    float[] packed = new float[tokens.length * WIDTH];
    long[] sendCounts = new long[group.size()];
    for (int position = 0; position < tokens.length; position++) {
      float[] token = tokens[byExpert.get(position)];
      System.arraycopy(token, 0, packed, position * WIDTH, WIDTH);
      sendCounts[gate(token)] += WIDTH;
    }

    try (Received incoming = group.allToAllDynamic(Tensor.of(packed), sendCounts)) {
      float[] own = incoming.data().segment().toArray(ValueLayout.JAVA_FLOAT);
      applyExpert(group.rank(), own);
      served += own.length / WIDTH;
      group.allToAll(Tensor.of(own), incoming.counts(), Tensor.of(packed), sendCounts);
    }

    float[][] results = new float[tokens.length][];
    for (int position = 0; position < tokens.length; position++) {
      results[byExpert.get(position)] =
          Arrays.copyOfRange(packed, position * WIDTH, (position + 1) * WIDTH);
    }
    return results;
  }

  /** Picks the expert with the best score. Lower ranks are favoured, so that loads are uneven. */
  private int gate(float[] token) {
    return IntStream.range(0, group.size())
        .boxed()
        .max(Comparator.comparingDouble(expert -> token[expert % WIDTH] - 0.7 * expert))
        .orElseThrow();
  }

  private static void applyExpert(int expert, float[] tokens) {
    for (int i = 0; i < tokens.length; i++) {
      tokens[i] = (float) Math.tanh(tokens[i] * (expert + 1.0) + (double) (i % WIDTH) / WIDTH);
    }
  }
}
