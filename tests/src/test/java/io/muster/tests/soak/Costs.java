package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.DoubleStream;
import java.util.stream.Stream;

/**
 * One rank of {@code bin/soak costs}. It measures what needs no other library for comparison: the
 * speed of different kinds of tensors, the time and memory of a huge one, and the CPU time of an
 * idle rank.
 */
public final class Costs {
  private static final int MIB = 1 << 20;
  private static final int REPETITIONS = 41;
  private static final Duration WARM_UP = Duration.ofSeconds(2);
  private static final Duration IDLE_TIME = Duration.ofSeconds(20);

  private final ProcessGroup group;

  private Costs(ProcessGroup group) {
    this.group = group;
  }

  public static void main(String[] args) throws Exception {
    try (ProcessGroup group = ProcessGroup.connect()) {
      Costs costs = new Costs(group);
      costs.print(
          "All-reduce of off-heap FLOAT32, then the time of as many bytes of others over that:");
      for (int bytes : new int[] {16 * MIB, MIB, 64 << 10, 1 << 10, 8}) {
        costs.compareKinds(bytes);
      }
      costs.measureHugeTensor();
      costs.measureIdleCpu();
    }
  }

  /**
   * Prints the microseconds of an off-heap FLOAT32 all-reduce, and the time of each other kind of
   * tensor relative to that. The kinds alternate in one JVM, so that the JIT compiler cannot
   * specialize the code for any one of them.
   */
  private void compareKinds(int bytes) {
    Map<String, Tensor> kinds = new LinkedHashMap<>();
    kinds.put("us", Tensor.allocate(DType.FLOAT32, bytes / 4));
    kinds.put("byte[]", Tensor.of(new byte[bytes]));
    kinds.put("short[]", Tensor.of(new short[bytes / 2]));
    kinds.put("int[]", Tensor.of(new int[bytes / 4]));
    kinds.put("long[]", Tensor.of(new long[bytes / 8]));
    kinds.put("float[]", Tensor.of(new float[bytes / 4]));
    kinds.put("double[]", Tensor.of(new double[bytes / 8]));
    kinds.put("BFLOAT16", Tensor.allocate(DType.BFLOAT16, bytes / 2));
    kinds.put("FLOAT16", Tensor.allocate(DType.FLOAT16, bytes / 2));
    for (long endNs = System.nanoTime() + WARM_UP.toNanos();
        maxOverRanks(endNs - System.nanoTime()) > 0; ) {
      kinds.values().forEach(this::allReduceMicros);
    }
    double[][] repetitions = new double[REPETITIONS][];
    Arrays.setAll(
        repetitions, _ -> kinds.values().stream().mapToDouble(this::allReduceMicros).toArray());
    StringBuilder line = new StringBuilder("%9d B:".formatted(bytes));
    int column = 0;
    for (String name : kinds.keySet()) {
      int kind = column++;
      line.append(
          "  %s %.2f"
              .formatted(
                  name,
                  median(
                      Stream.of(repetitions)
                          .mapToDouble(times -> kind == 0 ? times[0] : times[kind] / times[0]))));
    }
    print(line.toString());
    kinds.values().forEach(Tensor::close);
  }

  private void measureHugeTensor() throws IOException {
    try (Tensor huge = Tensor.allocate(DType.FLOAT32, 160 * MIB)) {
      long beforeMib = proportionalSetMib();
      group.allReduce(huge, ReduceOp.SUM);
      long afterOneMib = proportionalSetMib();
      double[] ratios = new double[7];
      Tensor tenth = huge.slice(0, huge.count() / 10);
      allReduceMicros(huge);
      long duringMib = proportionalSetMib();
      Arrays.setAll(ratios, _ -> allReduceMicros(huge) / allReduceMicros(tenth));
      print(
          "640 MiB takes %.1f times as long as 64 MiB. Extra memory: %d MiB after one call, %d MiB while they recur."
              .formatted(
                  median(DoubleStream.of(ratios)), afterOneMib - beforeMib, duringMib - beforeMib));
    }
  }

  private void measureIdleCpu() throws InterruptedException {
    group.barrier();
    Duration before = processorTime();
    Thread.sleep(IDLE_TIME);
    print(
        "An idle rank takes %.2f%% of a core."
            .formatted(
                100.0
                    * maxOverRanks(processorTime().minus(before).toNanos())
                    / IDLE_TIME.toNanos()));
  }

  private static Duration processorTime() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
  }

  /**
   * Returns the proportional set size, in which a shared heap that both ranks have mapped counts
   * only once.
   */
  private static long proportionalSetMib() throws IOException {
    return Footprint.procField("smaps_rollup", "Pss") / 1024;
  }

  /** Returns the slowest rank's mean time for an all-reduce of the tensor. */
  private double allReduceMicros(Tensor tensor) {
    int calls = Math.clamp(16L * MIB / tensor.segment().byteSize(), 2, 2000);
    group.barrier();
    long startNs = System.nanoTime();
    for (int i = 0; i < calls; i++) {
      group.allReduce(tensor, ReduceOp.SUM);
    }
    return maxOverRanks(System.nanoTime() - startNs) / 1e3 / calls;
  }

  private long maxOverRanks(long own) {
    long[] all = {own};
    group.allReduce(Tensor.of(all), ReduceOp.MAX);
    return all[0];
  }

  private static double median(DoubleStream values) {
    double[] sorted = values.sorted().toArray();
    return sorted[sorted.length / 2];
  }

  private void print(String line) {
    if (group.rank() == 0) {
      System.out.println(line);
    }
  }
}
