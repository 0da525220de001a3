package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Times workloads with many subgroups, blocked threads, posted receives or waiting sends, each at
 * one size and at ten times that. Three ranks run as threads of this process, and check every
 * message. Usage: {@code [RUNS]}.
 */
public final class Growth {
  /** The workloads, with their larger sizes. */
  public enum Workload {
    /** Makes them all, runs a barrier in each, and closes them. */
    SUBGROUPS(10_000),
    /** Each has a receive posted. The messages come one at a time, for the last subgroup first. */
    WAITING_SUBGROUPS(10_000),
    /**
     * Virtual threads wait in {@code recv}, each for its own tag. The messages come one at a time.
     */
    BLOCKED_THREADS(10_000),
    /** Receives for two peers on one tag. The peer whose receives were posted last sends first. */
    RECEIVES_ON_ONE_TAG(1_000_000),
    /** A receive for each tag, some from any source. The messages come in another order. */
    RECEIVES_ON_MANY_TAGS(1_000_000),
    /** A send for each tag, far beyond the credits. They are received last first, one at a time. */
    WAITING_SENDS(1_000_000),
    /**
     * Both at once: receives wait for late messages while early ones use up the sender's credits.
     */
    SENDS_AND_RECEIVES(1_000_000);

    public final int size;

    Workload(int size) {
      this.size = size;
    }
  }

  private final ProcessGroup group;
  private final int rank;

  private Growth(ProcessGroup group) {
    this.group = group;
    rank = group.rank();
  }

  public static void main(String[] args) {
    int runs = args.length > 0 ? Integer.parseInt(args[0]) : 3;
    System.out.println("workload                    size   tenth ms   whole ms  ratio");
    for (Workload workload : Workload.values()) {
      time(workload, workload.size / 10); // For the JIT compiler.
      double[][] ms = new double[2][runs];
      for (int run = 0; run < runs; run++) {
        ms[0][run] = time(workload, workload.size / 10);
        ms[1][run] = time(workload, workload.size);
      }
      Stream.of(ms).forEach(Arrays::sort);
      double tenth = ms[0][runs / 2];
      double whole = ms[1][runs / 2];
      System.out.printf(
          Locale.ROOT,
          "%-22s %9d %10.0f %10.0f %6.1f%n",
          workload,
          workload.size,
          tenth,
          whole,
          whole / tenth);
    }
  }

  /** Runs a workload in a new group, and returns its milliseconds. */
  public static double time(Workload workload, int size) {
    double[] ms = new double[3];
    System.gc();
    LocalRanks.threads(
        3,
        group -> {
          group.barrier();
          long startNs = System.nanoTime();
          new Growth(group).run(workload, size);
          group.barrier();
          ms[group.rank()] = (System.nanoTime() - startNs) / 1e6;
        });
    return ms[0];
  }

  private void run(Workload workload, int size) throws Exception {
    switch (workload) {
      case SUBGROUPS -> inSubgroups(size, all -> all.forEach(ProcessGroup::barrier));
      case WAITING_SUBGROUPS -> inSubgroups(size, this::waitInEach);
      case BLOCKED_THREADS -> blockThreads(size);
      case RECEIVES_ON_ONE_TAG -> receiveOnOneTag(size / 2);
      case RECEIVES_ON_MANY_TAGS -> receiveOnManyTags(size);
      case WAITING_SENDS -> sendAhead(size, 0);
      case SENDS_AND_RECEIVES -> sendAhead(size, size / 2);
    }
  }

  private static Tensor number(int value) {
    return Tensor.of(new int[] {value});
  }

  /** Posts a receive, and returns what waits for it and checks its number. */
  private static Runnable expect(ProcessGroup in, int source, int tag, int value) {
    int[] received = {-1};
    Work<Message> work = in.irecv(Tensor.of(received), source, tag);
    return () -> {
      work.await();
      if (received[0] != value) {
        throw new AssertionError("Received " + received[0] + ", not " + value);
      }
    };
  }

  private void inSubgroups(int count, Consumer<List<ProcessGroup>> body) {
    if (rank < 2) {
      List<ProcessGroup> all =
          Stream.generate(() -> group.subgroup(List.of(0, 1))).limit(count).toList();
      body.accept(all);
      all.forEach(ProcessGroup::close);
    }
  }

  private void waitInEach(List<ProcessGroup> all) {
    List<Runnable> receives =
        rank == 1 ? List.of() : all.stream().map(each -> expect(each, 1, 0, 7)).toList();
    for (int i = all.size() - 1; i >= 0; i--) {
      if (rank == 0) {
        group.send(number(i), 1);
        receives.get(i).run();
      } else {
        expect(group, 0, 0, i).run();
        all.get(i).send(number(7), 0);
      }
    }
  }

  private void blockThreads(int count) throws Exception {
    if (rank == 0) {
      CountDownLatch posted = new CountDownLatch(count);
      try (ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor()) {
        List<Future<?>> all =
            IntStream.range(0, count)
                .<Future<?>>mapToObj(
                    tag ->
                        threads.submit(
                            () -> {
                              Runnable receive = expect(group, 1, tag, tag);
                              posted.countDown();
                              receive.run();
                              group.send(number(tag), 1);
                            }))
                .toList();
        posted.await();
        group.send(number(0), 1);
        for (Future<?> thread : all) {
          thread.get();
        }
      }
    } else if (rank == 1) {
      expect(group, 0, 0, 0).run();
      for (int tag = count - 1; tag >= 0; tag--) {
        group.send(number(tag), 0, tag);
        expect(group, 0, 0, tag).run();
      }
    }
  }

  private void receiveOnOneTag(int each) {
    List<Runnable> receives =
        IntStream.range(0, rank == 0 ? 2 * each : 0)
            .mapToObj(i -> expect(group, 1 + i / each, 0, i % each))
            .toList();
    for (int sender = 2; sender >= 1; sender--) {
      group.barrier();
      for (int i = 0; rank == sender && i < each; i++) {
        group.send(number(i), 0);
      }
    }
    receives.forEach(Runnable::run);
  }

  private void receiveOnManyTags(int count) {
    List<Runnable> receives =
        IntStream.range(0, rank == 0 ? count : 0)
            .mapToObj(tag -> expect(group, tag % 3 == 0 ? ProcessGroup.ANY_SOURCE : 1, tag, tag))
            .toList();
    group.barrier();
    for (int i = 0; rank == 1 && i < count; i++) {
      int tag = (int) (i * 7919L % count);
      group.send(number(tag), 0, tag);
    }
    receives.forEach(Runnable::run);
  }

  /** The last {@code late} messages have their receives from the start, but are sent at the end. */
  private void sendAhead(int count, int late) {
    int early = count - late;
    List<Work<Message>> sends =
        IntStream.range(0, rank == 1 ? early : 0)
            .mapToObj(tag -> group.isend(number(tag), 0, tag))
            .toList();
    List<Runnable> receives =
        IntStream.range(early, rank == 0 ? count : early)
            .mapToObj(tag -> expect(group, 1, tag, tag))
            .toList();
    group.barrier();
    for (int i = 0; rank == 0 && i < early; i++) {
      int tag = late > 0 && i % 2 == 0 ? i / 2 : early - 1 - (late > 0 ? i / 2 : i);
      expect(group, 1, tag, tag).run();
    }
    sends.forEach(Work::await);
    for (int tag = early; rank == 1 && tag < count; tag++) {
      group.send(number(tag), 0, tag);
    }
    receives.forEach(Runnable::run);
  }
}
