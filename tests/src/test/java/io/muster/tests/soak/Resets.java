package io.muster.tests.soak;

import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.tests.NetworkNamespace;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/**
 * Times four ranks from a reset of all their connections to the end of their next all-reduce, on
 * each transport. The time includes starting {@code ss}, which resets them. Usage: {@code MUSTER
 * [RESETS]}.
 */
public final class Resets {
  private Resets() {}

  /**
   * All-reduces 64 KiB whenever rank 0 is asked to, which then answers. The others wait in the
   * call.
   */
  public static final class Rank {
    public static void main(String[] args) throws IOException {
      try (ProcessGroup group = ProcessGroup.connect();
          InputStream asks =
              group.rank() == 0 ? new FileInputStream(args[0]) : InputStream.nullInputStream()) {
        for (int[] data = new int[16 * 1024]; data[0] >= 0; ) {
          Arrays.fill(data, group.rank() == 0 && asks.read() < 0 ? -100 : 1);
          if (group.allReduce(Tensor.of(data), ReduceOp.SUM).contributors().size() != 4) {
            throw new AssertionError("A rank was dropped.");
          }
          if (group.rank() == 0) {
            System.out.println(data[data.length - 1]);
          }
        }
      }
    }
  }

  public static void main(String[] args) throws Exception {
    System.out.println("transport  first ms  median ms  worst ms");
    for (String transport : List.of("tcp", "udp", "ipc", "auto")) {
      double[] ms = time(args[0], transport, args.length > 1 ? Integer.parseInt(args[1]) : 21);
      double first = ms[0];
      Arrays.sort(ms);
      System.out.printf(
          Locale.ROOT,
          "%-9s %9.0f %10.0f %9.0f%n",
          transport,
          first,
          ms[ms.length / 2],
          ms[ms.length - 1]);
    }
  }

  private static double[] time(String muster, String transport, int resets) throws Exception {
    Path fifo = Files.createTempDirectory("muster-resets").resolve("asks");
    List<String> command =
        List.of(
            muster,
            "run",
            "-n",
            "4",
            "--fail-fast",
            "--transport",
            transport,
            "-cp",
            System.getProperty("java.class.path").split(":", -1)[0],
            Rank.class.getName(),
            fifo.toString());
    try (NetworkNamespace network = new NetworkNamespace()) {
      network.sh("mkfifo " + fifo);
      Process job =
          new ProcessBuilder(network.inside(command))
              .redirectError(ProcessBuilder.Redirect.INHERIT)
              .start();
      double[] ms = new double[resets];
      try (OutputStream asks = new FileOutputStream(fifo.toFile())) {
        allReduce(asks, job);
        for (int i = 0; i < resets; i++) {
          Thread.sleep(500); // Every connection is back before the next reset.
          long startNs = System.nanoTime();
          if (network.resetAll() < 6) {
            throw new AssertionError("Too few connections were reset.");
          }
          allReduce(asks, job);
          ms[i] = (System.nanoTime() - startNs) / 1e6;
        }
      }
      job.waitFor();
      return ms;
    } finally {
      Files.deleteIfExists(fifo);
      Files.delete(fifo.getParent());
    }
  }

  private static void allReduce(OutputStream asks, Process job) throws IOException {
    asks.write(1);
    String answer = job.inputReader().readLine();
    if (!"[rank 0] 4".equals(answer)) {
      throw new AssertionError("The job said " + answer);
    }
  }
}
