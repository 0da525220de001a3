package io.muster.launcher.bench;

import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** What to measure, as the launcher passes it to the ranks. */
public record BenchPlan(
    List<Benchmark> benchmarks,
    List<Long> sizes,
    Storage storage,
    double seconds,
    boolean csv,
    boolean barriers) {
  /** Where the tensors are. */
  public enum Storage {
    OFF_HEAP,
    HEAP,
    SHARED,
    CUDA
  }

  /** Returns the plan as program arguments. */
  public List<String> toArgs() {
    return List.of(
        join(benchmarks), join(sizes), storage.name(), "" + seconds, "" + csv, "" + barriers);
  }

  static BenchPlan fromArgs(String[] args) {
    return new BenchPlan(
        Stream.of(args[0].split(",", -1)).map(Benchmark::valueOf).toList(),
        Stream.of(args[1].split(",", -1)).map(Long::valueOf).toList(),
        Storage.valueOf(args[2]),
        Double.parseDouble(args[3]),
        Boolean.parseBoolean(args[4]),
        Boolean.parseBoolean(args[5]));
  }

  private static String join(List<?> items) {
    return items.stream().map(String::valueOf).collect(Collectors.joining(","));
  }
}
