package io.muster.tests.hosts;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.tests.Exercise;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;

/**
 * A rank that runs checked collectives and messages, and rejoins if it must, until there is a file
 * named {@code stop}. After each step it prints who took part, and how long a barrier took.
 */
public final class Steady {
  private final ProcessGroup group;
  private long step;

  private Steady(ProcessGroup group) {
    this.group = group;
  }

  public static void main(String[] args) throws InterruptedException {
    try (ProcessGroup group = ProcessGroup.connect()) {
      Steady steady = new Steady(group);
      while (steady.runStep()) {
        Thread.sleep(10); // The hosts share two cores.
      }
    }
  }

  private boolean runStep() {
    try {
      if (!group.isMember()) {
        System.out.println("joined with " + group.join());
      }
      long[] agreed = {step, Files.exists(Path.of("stop")) ? 1 : 0};
      group.allReduce(Tensor.of(agreed), ReduceOp.MAX);
      step = agreed[0] + 1;
      if (agreed[1] != 0) {
        return false;
      }
      work();
      group.admitWaiting();
    } catch (EvictedException e) {
      System.out.println(e);
    }
    return true;
  }

  private void work() {
    Random random = new Random(step);
    List<Integer> contributors =
        check(Exercise.allReduce(100_000 + random.nextInt(1000), (int) step));
    try {
      check(Exercise.random(random, group.size(), 1 << random.nextInt(17)));
      exchangeInARing(1 << random.nextInt(17));
    } catch (RankFailedException e) {
      System.out.println(e); // The root, or a neighbour, is gone.
    }
    long startNs = System.nanoTime();
    group.barrier();
    group.barrier();
    group.barrier();
    System.out.printf(
        "step %d over %s, barriers %d us%n",
        step, contributors, (System.nanoTime() - startNs) / 1000);
  }

  private List<Integer> check(Exercise exercise) {
    int[] input = exercise.input(group.rank());
    int[] output = exercise.output(group.rank(), input);
    List<Integer> contributors = exercise.run(group, input, output).contributors();
    require(Arrays.equals(output, exercise.expected(group.rank(), contributors)), exercise);
    return contributors;
  }

  private void exchangeInARing(int count) {
    List<Integer> ring = group.view().active();
    int index = ring.indexOf(group.rank());
    int previous = ring.get(Math.floorMod(index - 1, ring.size()));
    Exercise values = Exercise.allReduce(count, (int) step);
    int[] received = new int[count];
    group
        .batch(
            List.of(
                P2pOp.send(
                    Tensor.of(values.input(group.rank())),
                    ring.get((index + 1) % ring.size()),
                    (int) step),
                P2pOp.recv(Tensor.of(received), previous, (int) step)))
        .forEach(Work::await);
    require(Arrays.equals(received, values.input(previous)), "the ring");
  }

  private void require(boolean right, Object what) {
    if (!right) {
      throw new AssertionError("Wrong result of " + what + " in step " + step);
    }
  }
}
