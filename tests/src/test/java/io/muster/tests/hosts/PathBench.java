package io.muster.tests.hosts;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.muster.ProcessGroup;
import io.muster.core.DType;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.tests.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;

/**
 * Times all-reduces between two hosts over TCP and UDP, on paths with loss, delay or a limited
 * rate. Usage: {@code FOLDER [RUNS [PART_OF_A_PATH'S_NAME]]}.
 */
public final class PathBench {
  private static final int LARGE_BYTES = 1 << 20;
  private static final int SECONDS = 4;
  private static final int SECONDS_BESIDE_TCP = 15;

  private interface Setup {
    void apply(Cluster cluster) throws Exception;
  }

  /** A path, and the congestion control of a TCP stream that shares it, if there is one. */
  private record NetworkPath(String name, Setup setup, String rival) {}

  private static final List<NetworkPath> PATHS =
      List.of(
          new NetworkPath("1% loss", cluster -> cluster.lose(1), ""),
          new NetworkPath("4 ms round trip", cluster -> cluster.delay(1, 2), ""),
          new NetworkPath(
              "4 ms round trip, 1% loss",
              cluster -> {
                cluster.delay(1, 2);
                cluster.lose(1);
              },
              ""),
          new NetworkPath("200 Mbit/s, beside cubic", cluster -> cluster.limitRate(200), "cubic"),
          new NetworkPath("200 Mbit/s, beside bbr", cluster -> cluster.limitRate(200), "bbr"));

  private PathBench() {}

  public static void main(String[] args) throws Exception {
    int runs = args.length > 1 ? Integer.parseInt(args[1]) : 3;
    System.out.printf("Medians of %d interleaved runs.%n", runs);
    for (NetworkPath path : PATHS) {
      if (args.length > 2 && !path.name.contains(args[2])) {
        continue;
      }
      Map<String, List<Double>> figures = new LinkedHashMap<>();
      for (int run = 0; run < runs; run++) {
        for (String transport : List.of("tcp", "udp")) {
          measure(
              Files.createTempDirectory(Path.of(args[0]), "run"),
              path,
              transport,
              (name, value) ->
                  figures
                      .computeIfAbsent(transport + ", " + name, _ -> new ArrayList<>())
                      .add(value));
        }
      }
      figures.forEach(
          (name, values) -> {
            values.sort(null);
            System.out.printf("%-26s %-34s %10.0f%n", path.name, name, values.get(runs / 2));
          });
    }
  }

  private static void measure(
      Path folder, NetworkPath path, String transport, BiConsumer<String, Double> figures)
      throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      path.setup.apply(cluster);
      SteadyJob job = new SteadyJob(cluster, folder, "tcp://" + Cluster.address(0) + ":29500");
      job.environment.putAll(Map.of("MUSTER_TRANSPORT", transport, "MUSTER_FAILURE_TIMEOUT", "1m"));
      boolean hasRival = !path.rival.isEmpty();
      job.runs(
          Rank.class,
          hasRival
              ? List.of("" + SECONDS_BESIDE_TCP, "" + LARGE_BYTES)
              : List.of("" + SECONDS, "8", "" + LARGE_BYTES));
      List<Shell> launchers = job.found(2, 1);
      if (hasRival) {
        cluster
            .start(1, Map.of(), List.of("iperf3", "-s", "-1", "--forceflush"))
            .await(output -> output.contains("listening"));
        launchers.getFirst().await(output -> output.contains("measuring"));
        String report =
            cluster.sh(
                0,
                "iperf3 -c %s -C %s -t %d -f m"
                    .formatted(Cluster.address(1), path.rival, SECONDS_BESIDE_TCP));
        figures.accept("the stream's Mbit/s", number("([\\d.]+) Mbits/sec +receiver", report));
      }
      String output = launchers.getFirst().finish(0);
      double largeMicros = number(LARGE_BYTES + " B: (\\d+) us", output);
      if (hasRival) {
        figures.accept("Muster's Mbit/s", LARGE_BYTES * 8 / largeMicros);
      } else {
        figures.accept("8 B, mean us", number(" 8 B: (\\d+) us", output));
        figures.accept("1 MiB, mean us", largeMicros);
      }
    }
  }

  private static double number(String regex, String text) {
    return Double.parseDouble(Shell.all(regex, text).getFirst());
  }

  /** Takes the seconds for each size, and the sizes. A mean shows stalls, which a median hides. */
  public static final class Rank {
    private Rank() {}

    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        for (String bytes : List.of(args).subList(1, args.length)) {
          try (Tensor tensor = Tensor.allocate(DType.INT64, Long.parseLong(bytes) / Long.BYTES)) {
            meanMicros(group, tensor, 3);
            System.out.println("measuring");
            long micros = meanMicros(group, tensor, Integer.parseInt(args[0]));
            System.out.println(bytes + " B: " + micros + " us");
          }
        }
      }
    }

    /** The first element tells both ranks when one of them has run out of time. */
    private static long meanMicros(ProcessGroup group, Tensor tensor, int seconds) {
      long startNs = System.nanoTime();
      long calls = 0;
      do {
        tensor.segment().set(JAVA_LONG, 0, System.nanoTime() - startNs);
        group.allReduce(tensor, ReduceOp.MAX);
        calls++;
      } while (tensor.segment().get(JAVA_LONG, 0) < seconds * 1_000_000_000L);
      return (System.nanoTime() - startNs) / 1000 / calls;
    }
  }
}
