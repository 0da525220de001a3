package io.muster.launcher;

import io.muster.collectives.AlgorithmId;
import io.muster.collectives.Tuning;
import io.muster.core.internal.Sizes;
import io.muster.gpu.CudaTensors;
import io.muster.launcher.bench.BenchPlan;
import io.muster.launcher.bench.BenchRank;
import io.muster.launcher.bench.Benchmark;
import io.muster.spawn.Jvm;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code muster bench}. */
@Command(
    name = "bench",
    description =
        "Time operations on FLOAT32 tensors, and check their results. The default is 2 ranks.")
final class BenchCommand implements Callable<Integer> {

  @Mixin JobOptions job;

  @Parameters(
      paramLabel = "OPERATION",
      description =
          "all_reduce (the default), all_reduce_out, all_reduce_all, all_reduce_custom, reduce, scan,"
              + " exclusive_scan, broadcast, all_gather, reduce_scatter, gather, scatter, all_to_all,"
              + " each of the last five with _list, all_to_all_v, all_to_all_dynamic,"
              + " broadcast_bytes, all_gather_bytes, barrier, send_recv, send_recv_bytes, probe_recv,"
              + " batch_ring or copy.")
  List<Benchmark> benchmarks = new ArrayList<>();

  @Option(
      names = "--sizes",
      split = ",",
      paramLabel = "BYTES",
      defaultValue = "8,1k,64k,1m,16m,64m",
      description = "Tensor sizes. The default is ${DEFAULT-VALUE}.")
  List<String> sizes;

  @Option(names = "--heap", description = "Use float[] tensors, rather than off-heap ones.")
  boolean heap;

  @Option(
      names = "--shared",
      description = "Use tensors from group.allocate, which the ranks of a host read in place.")
  boolean shared;

  enum Device {
    CPU,
    CUDA
  }

  @Option(
      names = "--device",
      paramLabel = "cpu|cuda",
      description = "Where the tensors are. With cuda, each rank takes the GPU of its LOCAL_RANK.")
  Device device = Device.CPU;

  @Option(
      names = "--seconds",
      paramLabel = "S",
      description = "How long to measure each size, after a warm-up. The default is 0.5.")
  double seconds = 0.5;

  @Option(names = "--csv", description = "Print comma-separated values.")
  boolean csv;

  @Option(
      names = "--barriers",
      description = "Follow each call with a barrier, which counts in its time.")
  boolean barriers;

  @Option(
      names = "--tuning",
      paramLabel = "NAME=VALUE,...",
      description =
          "Force an algorithm (algorithm=chain), or move a threshold (directMaxBytes=128k).")
  @Nullable String tuning;

  @Override
  public Integer call() throws IOException, InterruptedException {
    int ranks = job.ranks(2);
    if (ranks < 2 && job.placement.nodes() < 2 && benchmarks.contains(Benchmark.SEND_RECV)) {
      throw job.usage("send_recv needs at least 2 ranks.");
    }
    if (!(seconds > 0 && seconds <= 3600)) {
      throw job.usage("Give --seconds above 0, and at most 3600.");
    }
    if (tuning != null) {
      job.jvmOptions.add(tuningOption(tuning));
    }
    BenchPlan plan =
        new BenchPlan(
            benchmarks.isEmpty() ? List.of(Benchmark.ALL_REDUCE) : benchmarks,
            sizes.stream().map(this::bytes).toList(),
            storage(),
            seconds,
            csv,
            barriers);
    return job.run(
        ranks,
        new JobOptions.Policy(false, 0, true),
        Jvm.classPath(),
        BenchRank.class.getName(),
        plan.toArgs(),
        false);
  }

  private String tuningOption(String settings) {
    try {
      AlgorithmId forced = Tuning.parse(settings).algorithm();
      if (forced != null) {
        System.err.printf(
            "muster: %s runs only %s. Other calls keep their algorithms.%n",
            forced, forced.requirement());
      }
      return "-D" + Tuning.PROPERTY + "=" + settings;
    } catch (IllegalArgumentException e) {
      throw job.usage("Cannot use --tuning " + settings + ". " + e.getMessage());
    }
  }

  private BenchPlan.Storage storage() {
    if (shared && (heap || device != Device.CPU)) {
      throw job.usage(
          "Shared tensors are neither arrays nor on a GPU. With --shared, leave out --heap and"
              + " --device.");
    } else if (shared) {
      return BenchPlan.Storage.SHARED;
    } else if (device == Device.CPU) {
      return heap ? BenchPlan.Storage.HEAP : BenchPlan.Storage.OFF_HEAP;
    }
    if (heap || takesArrays()) {
      throw job.usage(
          "Java arrays are on the host. With --device cuda, leave out --heap and the operations on"
              + " bytes.");
    }
    var _ = CudaTensors.deviceName(0); // If there is none, one message says why, not one a rank.
    return BenchPlan.Storage.CUDA;
  }

  private boolean takesArrays() {
    return benchmarks.contains(Benchmark.BROADCAST_BYTES)
        || benchmarks.contains(Benchmark.ALL_GATHER_BYTES);
  }

  private long bytes(String size) {
    long bytes;
    try {
      bytes = Sizes.parse(size);
    } catch (IllegalArgumentException e) {
      throw job.usage("Cannot use the size \"" + size + "\". " + e.getMessage());
    }
    long limit = takesArrays() ? 1L << 30 : heap ? 4L << 30 : 1L << 40;
    if (bytes > limit) {
      throw job.usage("The size " + size + " is too large. The limit is " + (limit >> 30) + "g.");
    }
    if (bytes % Float.BYTES != 0) {
      throw job.usage(
          "The size " + size + " is not a whole number of floats. Give a multiple of 4.");
    }
    return bytes;
  }
}
