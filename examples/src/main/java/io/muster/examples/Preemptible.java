package io.muster.examples;

import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/**
 * A job for a scheduler that kills, preempts and restarts its processes. Run it with {@code
 * MUSTER_JOINING=auto} and a {@code MUSTER_GRACE_PERIOD}. Usage: {@code CHECKPOINT STEPS}, where
 * all ranks see the same file.
 */
public final class Preemptible {
  private static final int STEPS_PER_CHECKPOINT = 1000;

  /** The job's state. */
  private long step;

  private final float[] weights = new float[1000];
  private final Path checkpoint;

  private Preemptible(Path checkpoint) {
    this.checkpoint = checkpoint.toAbsolutePath();
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    new Preemptible(Path.of(args[0])).run(Long.parseLong(args[1]));
  }

  private void run(long steps) throws IOException, InterruptedException {
    load();
    if (step >= steps) {
      return; // This process was restarted, and the others have finished meanwhile.
    }
    try (ProcessGroup group = ProcessGroup.connect()) {
      load(); // An earlier group may have saved while this one was forming.
      while (!group.shutdownRequested() && (!group.isMember() || step < steps)) {
        try {
          advance(group);
        } catch (EvictedException e) {
          System.out.println(e.getMessage()); // The next pass of the loop rejoins.
        }
      }
      // The others cannot take another step until this rank has closed, so a later save has a later
      // state.
      if (group.isMember()) {
        save();
        System.out.println("saved step " + step);
      }
    }
  }

  private void advance(ProcessGroup group) throws IOException, InterruptedException {
    if (!group.isMember()) {
      group.join();
      shareState(group, false);
      return;
    }
    Outcome outcome = train(group);
    System.out.println(
        "step " + step + " over " + outcome.contributors() + ", weight " + weights[0]);
    if (step % STEPS_PER_CHECKPOINT == 0 && outcome.contributors().getFirst() == group.rank()) {
      save();
    }
    if (!group.admitWaiting().isEmpty()) {
      shareState(group, true);
    }
  }

  /** Stands in for a real model: it moves the weights towards the mean of the ranks' numbers. */
  private Outcome train(ProcessGroup group) throws InterruptedException {
    Thread.sleep(50);
    float[] gradient = new float[weights.length];
    for (int i = 0; i < weights.length; i++) {
      gradient[i] = weights[i] - group.rank();
    }
    Outcome outcome = group.allReduce(Tensor.of(gradient), ReduceOp.AVG);
    for (int i = 0; i < weights.length; i++) {
      weights[i] -= 0.01f * gradient[i];
    }
    step++;
    return outcome;
  }

  /** Gives everyone the state of the lowest rank that has it. If that rank dies, it starts over. */
  private void shareState(ProcessGroup group, boolean hasState) {
    while (true) {
      int[] holder = {hasState ? group.rank() : Integer.MAX_VALUE};
      group.allReduce(Tensor.of(holder), ReduceOp.MIN);
      if (holder[0] == Integer.MAX_VALUE) {
        throw new IllegalStateException("Every rank that had the state has died.");
      }
      try {
        decode(group.broadcastBytes(encode(), holder[0]));
        return;
      } catch (RankFailedException e) {
        // The holder has died. The next pass of the loop picks another.
      }
    }
  }

  /** Replaces the checkpoint at once, so that a kill leaves the old one or the new one. */
  private void save() throws IOException {
    Path draft = Files.createTempFile(checkpoint.getParent(), "draft", "");
    Files.move(Files.write(draft, encode()), checkpoint, StandardCopyOption.ATOMIC_MOVE);
  }

  private void load() throws IOException {
    if (Files.exists(checkpoint)) {
      decode(Files.readAllBytes(checkpoint));
    }
  }

  private byte[] encode() {
    ByteBuffer bytes = ByteBuffer.allocate(Long.BYTES + Float.BYTES * weights.length);
    bytes.putLong(step).asFloatBuffer().put(weights);
    return bytes.array();
  }

  private void decode(byte[] state) {
    ByteBuffer bytes = ByteBuffer.wrap(state);
    step = bytes.getLong();
    bytes.asFloatBuffer().get(weights);
  }
}
