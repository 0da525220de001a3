package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Message;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.core.internal.Ranks;
import io.muster.tests.Exercise;
import io.muster.tests.HostFaults;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.SplittableRandom;

/**
 * One process of {@link Chaos}. In each step it runs collectives in the root group and in a
 * subgroup, and checks each result against what its contributors should give. It keeps a digest of
 * all the root group's outcomes so far, and compares that with the other ranks' in every step. The
 * argument is the file whose existence tells it to stop. A byte on its input names a {@link Fault}.
 */
public final class ChaosRank {
  private static final int[] COUNTS = {1, 2, 256, 2048, 2049, 16_384, 100_000, 1 << 20};

  /** What a rank can be told to do to itself, between two steps. */
  enum Fault {
    FULL_HEAP,
    ERROR_IN_CONTROL_THREAD,
    ERROR_IN_NODE
  }

  @SuppressWarnings("StaticAssignmentOfThrowable")
  private static final Error INJECTED = new AssertionError("an injected error");

  private final ProcessGroup group;

  /** The job's state, which a joiner is given: the number of the next step, then the digest. */
  private final long[] state = new long[2];

  private long printedEpoch = -1;
  private ProcessGroup subgroup;

  /** The first three ranks, which is made only once. It is null on the others. */
  private final ProcessGroup elastic;

  private ChaosRank(ProcessGroup group) {
    this.group = group;
    elastic = group.rank() < 3 ? group.elasticSubgroup(List.of(2, 0, 1)) : null;
  }

  public static void main(String[] args) throws IOException, InterruptedException {
    try (ProcessGroup group = ProcessGroup.connect()) {
      ChaosRank rank = new ChaosRank(group);
      if (group.isMember()) {
        rank.remakeSubgroup();
      }
      for (boolean stop = false; !stop && !group.shutdownRequested(); ) {
        try {
          if (!group.isMember()) {
            System.out.println("joining");
            group.join();
            rank.shareState(false);
          }
          if (System.in.available() > 0) {
            rank.inject(Fault.values()[System.in.read()]);
          }
          stop = rank.step(Files.exists(Path.of(args[0])));
        } catch (EvictedException e) {
          System.out.println(e.getMessage());
          System.out.println("evicted");
        } catch (MusterException | IllegalStateException e) {
          if (!INJECTED.equals(e.getCause())) {
            throw e;
          }
          System.out.println("aborted");
          Thread.currentThread().join(); // The others must go on while this process lives.
        }
      }
    }
  }

  private void inject(Fault fault) throws InterruptedException {
    switch (fault) {
      case FULL_HEAP -> HostFaults.fillHeap(300);
      case ERROR_IN_CONTROL_THREAD -> HostFaults.throwIntoControlThread(group, INJECTED);
      case ERROR_IN_NODE -> HostFaults.throwIntoNode(group, INJECTED);
    }
    System.out.println("injected");
  }

  /**
   * Sends a short message and two others to the next member. All steps use one tag, so a message
   * that is lost, repeated or overtaken puts a wrong one in its place.
   */
  private void passMessages(int step, int count) {
    List<Integer> active = group.view().active();
    int place = active.indexOf(group.rank());
    int source = active.get((place + active.size() - 1) % active.size());
    List<Exercise> messages =
        List.of(
            Exercise.allReduce(count, step),
            Exercise.allReduce(3, step + 1),
            Exercise.allReduce(count / 3, step + 2));
    byte[] note = ("step " + step).getBytes(StandardCharsets.US_ASCII);
    succeeds(() -> group.sendBytes(note, active.get((place + 1) % active.size()), 1));
    succeeds(
        () -> {
          if (!Arrays.equals(group.recvBytes(source, 1), note)) {
            throw new AssertionError("step " + step + ": wrong bytes from rank " + source);
          }
        });
    List<Tensor> sent =
        messages.stream()
            .map(message -> Exercise.copyOf(message.input(group.rank()), group, step))
            .toList();
    try {
      receive(
          step,
          messages,
          source,
          sent.stream()
              .map(tensor -> group.isend(tensor, active.get((place + 1) % active.size())))
              .toList());
    } finally {
      sent.forEach(Tensor::close);
    }
  }

  private void receive(int step, List<Exercise> messages, int source, List<Work<Message>> sends) {
    for (Exercise message : messages) {
      int[] received = new int[message.count()];
      if (succeeds(() -> receive(received, source, step))
          && !Arrays.equals(received, message.input(source))) {
        throw new AssertionError("step " + step + ": a wrong message from rank " + source);
      }
    }
    sends.forEach(send -> succeeds(send::await));
  }

  /** Receives plainly, or after a probe, or after a receive that may be cancelled. */
  private void receive(int[] values, int source, int step) {
    if (step % 3 == 1 && group.probe(source).count() != values.length) {
      throw new AssertionError("step " + step + ": a probe found a wrong message");
    }
    Work<Message> first = step % 3 == 2 ? group.irecv(Tensor.of(values), source) : null;
    if (first == null || first.cancel()) {
      group.recv(Tensor.of(values), source);
    } else {
      first.await();
    }
  }

  private static boolean succeeds(Runnable transfer) {
    try {
      transfer.run();
      return true;
    } catch (RankFailedException peerHasGone) {
      return false;
    }
  }

  /** Runs one step, and returns whether any rank wants to stop. */
  private boolean step(boolean wantsToStop) throws InterruptedException {
    long step = state[0]++;
    SplittableRandom random = new SplittableRandom(step);
    int count = COUNTS[random.nextInt(COUNTS.length)];
    Outcome outcome = check(group, Exercise.allReduce(count, (int) step));
    state[1] = state[1] * 1_000_003 + runRandomCollective(group, random, count / 2);
    checkSubgroup(subgroup, random, count / 16);
    if (elastic != null) {
      checkSubgroup(elastic, random, count / 16);
    }
    passMessages((int) step, count / 4);
    state[1] = state[1] * 1_000_003 + outcome.hashCode();

    // The maximum of the complements is the complement of the minimum, so one all-reduce shows
    // whether all ranks have the same state.
    long[] extremes = {state[0], ~state[0], state[1], ~state[1], wantsToStop ? 1 : 0};
    group.allReduce(Tensor.of(extremes), ReduceOp.MAX);
    if (extremes[0] != ~extremes[1] || extremes[2] != ~extremes[3]) {
      throw new AssertionError("step " + step + ": the ranks have had different outcomes");
    }
    if (outcome.epoch() != printedEpoch || step % 4 == 0) {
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

  private static void checkSubgroup(ProcessGroup subgroup, SplittableRandom random, int count) {
    long digest = runRandomCollective(subgroup, random, count);
    Collection<byte[]> all =
        subgroup.allGatherBytes(Long.toString(digest).getBytes(StandardCharsets.UTF_8)).values();
    if (all.stream().map(ByteBuffer::wrap).distinct().count() != 1) {
      throw new AssertionError("a subgroup has had different outcomes");
    }
  }

  /** Runs and checks a random collective, and returns a hash of how it ended. */
  private static long runRandomCollective(ProcessGroup group, SplittableRandom random, int count) {
    Exercise exercise = Exercise.random(random, group.size(), count);
    try {
      return check(group, exercise).hashCode();
    } catch (RankFailedException rootHasGone) {
      return rootHasGone.ranks().hashCode();
    }
  }

  private static Outcome check(ProcessGroup group, Exercise exercise) {
    int[] input = exercise.input(group.rank());
    int[] output = exercise.output(group.rank(), input);
    Outcome outcome;
    try {
      outcome = exercise.run(group, input, output);
    } catch (RankFailedException e) {
      if (!Arrays.equals(input, exercise.input(group.rank()))) {
        throw new AssertionError(exercise + " lost its input", e);
      }
      throw e;
    }
    if (!Arrays.equals(output, exercise.expected(group.rank(), outcome.contributors()))) {
      throw new AssertionError(exercise + " gave a wrong result in " + outcome);
    }
    return outcome;
  }

  /** Puts the even ranks in one subgroup, and the odd ones in another. */
  private void remakeSubgroup() {
    if (subgroup != null) {
      subgroup.close();
    }
    subgroup = group.subgroup(Ranks.where(group.size(), rank -> rank % 2 == group.rank() % 2));
  }

  private void shareState(boolean hasState) {
    while (true) {
      int[] holder = {hasState ? group.rank() : Integer.MAX_VALUE};
      group.allReduce(Tensor.of(holder), ReduceOp.MIN);
      try {
        group.broadcast(Tensor.of(state), holder[0]);
        remakeSubgroup();
        return;
      } catch (RankFailedException e) {
        System.out.println("the transfer starts over");
      }
    }
  }
}
