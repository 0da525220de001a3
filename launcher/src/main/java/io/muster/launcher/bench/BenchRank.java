package io.muster.launcher.bench;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.function.BiConsumer;

/**
 * One rank of {@code muster bench}. A figure is the median, over rounds, of the slowest rank's mean
 * time per call. The peers' drivers in {@code benchmarks/} measure the same way.
 */
public final class BenchRank {
  private static final int MIN_ROUNDS = 5;
  private static final double SPELL_SECONDS = 0.5;
  private static final int MAX_SPELLS = 8;
  private static final int PERIOD = 251;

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
    print(
        plan.csv()
            ? "op,ranks,bytes,time_us,algbw_gbs,busbw_gbs,wrong"
            : "%-11s %5s %12s %12s %13s %13s %6s"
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
        withTensors(benchmark, bytes, (data, out) -> spell(benchmark, data, out));
      }
      for (long bytes : sizes) {
        withTensors(benchmark, bytes, (data, out) -> measure(benchmark, data, out));
      }
    }
  }

  private void withTensors(Benchmark benchmark, long bytes, BiConsumer<Tensor, Tensor> use) {
    try (Tensor data = tensor(bytes);
        Tensor out = benchmark.hasSeparateOutput() ? tensor(bytes) : data) {
      use.accept(data, out);
    }
  }

  private Tensor tensor(long bytes) {
    long count = bytes / Float.BYTES;
    return plan.heap() ? Tensor.of(new float[(int) count]) : Tensor.allocate(DType.FLOAT32, count);
  }

  private void measure(Benchmark benchmark, Tensor data, Tensor out) {
    double seconds = settledSeconds(benchmark, data, out) / benchmark.trips();
    long wrong = countWrong(benchmark, data, out);

    long bytes = data.count() * Float.BYTES;
    double bandwidth = bytes / seconds / 1e9;
    print(
        String.format(
            Locale.ROOT,
            plan.csv() ? "%s,%d,%d,%.3f,%.3f,%.3f,%d" : "%-11s %5d %12d %12.2f %13.2f %13.2f %6d",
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

  /** Returns the figure of the first spell in which the JIT compiler was at rest on every rank. */
  private double settledSeconds(Benchmark benchmark, Tensor data, Tensor out) {
    CompilationMXBean compiler = ManagementFactory.getCompilationMXBean();
    for (int spells = 1; ; spells++) {
      long compiledMs = compiler.getTotalCompilationTime();
      double seconds = spell(benchmark, data, out);
      double compiling = slowest((compiler.getTotalCompilationTime() - compiledMs) / 1e3);
      if ((spells > 1 && compiling < SPELL_SECONDS / 20) || spells == MAX_SPELLS) {
        return seconds;
      }
    }
  }

  /** Runs rounds for a while, and returns their median. */
  private double spell(Benchmark benchmark, Tensor data, Tensor out) {
    List<Double> rounds = new ArrayList<>();
    long startNs = System.nanoTime();
    while (rounds.size() < MIN_ROUNDS
        || slowest((System.nanoTime() - startNs) / 1e9) < SPELL_SECONDS) {
      rounds.add(round(benchmark, data, out));
    }
    Collections.sort(rounds);
    return rounds.get(rounds.size() / 2);
  }

  private double round(Benchmark benchmark, Tensor data, Tensor out) {
    int calls = Math.clamp((32 << 20) / Math.max(1, data.count() * Float.BYTES), 2, 2000);
    // Alternate signs, so that summing again and again stays finite on an even number of ranks.
    fill(data, group.rank() % 2 == 0 ? 1 : -1);
    group.barrier();
    long startNs = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      benchmark.run(group, data, out);
    }
    return slowest((System.nanoTime() - startNs) / 1e9 / calls);
  }

  private double slowest(double seconds) {
    double[] all = {seconds};
    group.allReduce(Tensor.of(all), ReduceOp.MAX);
    return all[0];
  }

  private long countWrong(Benchmark benchmark, Tensor data, Tensor out) {
    fill(out, 0);
    fill(data, group.rank() + 1);
    benchmark.run(group, data, out);
    double factor = (double) benchmark.expected(group);
    long[] wrong = {0};
    for (long i = 0; i < out.count(); i++) {
      wrong[0] += out.getDouble(i) == factor * (i % PERIOD + 1) ? 0 : 1;
    }
    group.allReduce(Tensor.of(wrong), ReduceOp.SUM);
    return wrong[0];
  }

  private static void fill(Tensor tensor, float factor) {
    MemorySegment memory = tensor.segment();
    for (long i = 0; i < tensor.count(); i++) {
      memory.setAtIndex(ValueLayout.JAVA_FLOAT, i, factor * (i % PERIOD + 1));
    }
  }

  private void print(String line) {
    if (group.rank() == 0) {
      System.out.println(line);
    }
  }
}
