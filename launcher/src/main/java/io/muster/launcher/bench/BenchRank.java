package io.muster.launcher.bench;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.gpu.CudaTensors;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * One rank of {@code muster bench}. A figure is the median, over rounds, of the slowest rank's mean
 * time per call. The peers' drivers in {@code benchmarks/} measure the same way.
 */
public final class BenchRank {
  private static final int MIN_ROUNDS = 5;
  private static final double MAX_WARM_UP_SECONDS = 4;

  /** A launched JVM optimizes Muster's methods late, which shows only in short calls. */
  private static final int CALLS_UNTIL_OPTIMIZED = 600_000;

  private static final long MAX_SHORT_CALL_BYTES = 64 * 1024;
  private static final double SECONDS_PER_PAGE_FAULT = 2e-6;
  private static final Pattern PAGE_FAULTS = Pattern.compile("\\) (?:\\S+ ){7}(\\d+) ");

  private final ProcessGroup group;
  private final BenchPlan plan;

  private BenchRank(ProcessGroup group, BenchPlan plan) {
    this.group = group;
    this.plan = plan;
  }

  /** Takes a {@link BenchPlan}. Fails if a result is wrong. */
  public static void main(String[] args) {
    try (ProcessGroup group = ProcessGroup.connect()) {
      new BenchRank(group, BenchPlan.fromArgs(args)).run();
    }
  }

  private void run() {
    if (plan.storage() == BenchPlan.Storage.CUDA) {
      int device = Workload.device();
      System.err.println("on GPU " + device + ": " + CudaTensors.deviceName(device));
    }
    print(
        plan.csv()
            ? "op,ranks,bytes,time_us,algbw_gbs,busbw_gbs,wrong"
            : "%-16s %5s %12s %12s %13s %13s %6s"
                .formatted(
                    "operation",
                    "ranks",
                    "size (B)",
                    "time (us)",
                    "algbw (GB/s)",
                    "busbw (GB/s)",
                    "wrong"));
    for (Benchmark benchmark : plan.benchmarks()) {
      List<Long> sizes = benchmark == Benchmark.BARRIER ? List.of(0L) : plan.sizes();
      // The JIT compiler sees every size before any is timed, as it would in a long job.
      for (long bytes : sizes) {
        with(benchmark, bytes, this::spell);
      }
      if (Collections.min(sizes) <= MAX_SHORT_CALL_BYTES) {
        with(benchmark, Collections.min(sizes), this::repeatUntilOptimized);
      }
      for (long bytes : sizes) {
        with(benchmark, bytes, this::measure);
      }
    }
  }

  private void with(Benchmark benchmark, long bytes, Consumer<Workload> use) {
    try (Workload workload = new Workload(group, benchmark, bytes, plan.storage())) {
      use.accept(workload);
    }
  }

  private void repeatUntilOptimized(Workload workload) {
    long startNs = System.nanoTime();
    for (int calls = 0;
        calls < CALLS_UNTIL_OPTIMIZED && slowestSince(startNs) < MAX_WARM_UP_SECONDS;
        calls += callsPerRound(workload)) {
      round(workload);
    }
  }

  private void measure(Workload workload) {
    Benchmark benchmark = workload.benchmark;
    double seconds = settledSeconds(workload) / benchmark.trips();
    long[] wrongs = {workload.countWrong()};
    group.allReduce(Tensor.of(wrongs), ReduceOp.SUM);
    long wrong = wrongs[0];
    long bytes = workload.bytes;
    double bandwidth = bytes / seconds / 1e9;
    print(
        String.format(
            Locale.ROOT,
            plan.csv() ? "%s,%d,%d,%.3f,%.3f,%.3f,%d" : "%-16s %5d %12d %12.2f %13.2f %13.2f %6d",
            benchmark.name().toLowerCase(Locale.ROOT),
            group.size(),
            bytes,
            seconds * 1e6,
            bandwidth,
            bandwidth * benchmark.busFactor(group.size()),
            wrong));
    if (wrong > 0) {
      throw new IllegalStateException(wrong + " elements were wrong.");
    }
  }

  /** Returns the figure of the first spell in which no rank was still warming up. */
  private double settledSeconds(Workload workload) {
    for (int spells = 1; ; spells++) {
      double before = warmUpSeconds();
      double seconds = spell(workload);
      double warming = slowest(warmUpSeconds() - before);
      if ((spells > 1 && warming < plan.seconds() / 20)
          || spells >= MAX_WARM_UP_SECONDS / plan.seconds()) {
        return seconds;
      }
    }
  }

  /**
   * Returns roughly what this JVM has spent on compiling, and on touching its heap the first time.
   */
  private static double warmUpSeconds() {
    return ManagementFactory.getCompilationMXBean().getTotalCompilationTime() / 1e3
        + pageFaults() * SECONDS_PER_PAGE_FAULT;
  }

  private static long pageFaults() {
    try {
      Matcher count = PAGE_FAULTS.matcher(Files.readString(Path.of("/proc/self/stat")));
      return count.find() ? Long.parseLong(count.group(1)) : 0;
    } catch (IOException notLinux) {
      return 0;
    }
  }

  /** Runs rounds for a while, and returns their median. */
  private double spell(Workload workload) {
    List<Double> rounds = new ArrayList<>();
    long startNs = System.nanoTime();
    while (rounds.size() < MIN_ROUNDS || slowestSince(startNs) < plan.seconds()) {
      rounds.add(round(workload));
    }
    Collections.sort(rounds);
    return rounds.get(rounds.size() / 2);
  }

  private static int callsPerRound(Workload workload) {
    return Math.clamp((32 << 20) / Math.max(1, workload.bytes), 2, 2000);
  }

  private double round(Workload workload) {
    int calls = callsPerRound(workload);
    // Alternate signs, so that summing again and again stays finite on an even number of ranks.
    workload.fill(group.rank() % 2 == 0 ? 1 : -1);
    group.barrier();
    long startNs = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      workload.run();
      if (plan.barriers()) {
        group.barrier();
      }
    }
    return slowestSince(startNs) / calls;
  }

  private double slowestSince(long startNs) {
    return slowest((System.nanoTime() - startNs) / 1e9);
  }

  private double slowest(double seconds) {
    double[] all = {seconds};
    group.allReduce(Tensor.of(all), ReduceOp.MAX);
    return all[0];
  }

  private void print(String line) {
    if (group.rank() == 0) {
      System.out.println(line);
    }
  }
}
