package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.muster.ProcessGroup;
import io.muster.core.Message;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Real ranks in a network namespace, whose connections are reset or lose all their packets. */
@Tag("outside")
class BrokenConnectionTest {
  @TempDir Path folder;
  private NetworkNamespace network;

  /**
   * All-reduces, and streams numbered messages to the next rank, until the file {@code stop}
   * exists. Every rank must take part in every step. Rank 0 prints its steps.
   */
  static final class Rank {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        int previous = (group.rank() + group.size() - 1) % group.size();
        int[] stop = {0};
        for (int step = 0; stop[0] == 0; step++) {
          List<Work<Message>> sends = new ArrayList<>();
          for (int i = 0; i < 20; i++) {
            sends.add(group.isend(Tensor.of(message(step, i)), (group.rank() + 1) % group.size()));
          }
          Exercise sum = Exercise.allReduce(100_000, step);
          int[] data = sum.input(group.rank());
          assertThat(sum.run(group, data, data).epoch()).isZero();
          assertThat(Arrays.equals(data, sum.expected(group.rank(), group.view().active())))
              .isTrue();
          for (int i = 0; i < 20; i++) {
            int[] received = new int[message(step, i).length];
            group.recv(Tensor.of(received), previous);
            assertThat(Arrays.equals(received, message(step, i))).isTrue();
          }
          sends.forEach(Work::await);
          stop[0] = Files.exists(Path.of("stop")) ? 1 : 0;
          group.allReduce(Tensor.of(stop), ReduceOp.MAX);
          if (group.rank() == 0) {
            System.out.println("step " + step);
          }
        }
      }
    }

    private static int[] message(int step, int index) {
      return Fixtures.pattern(index % 10 == 0 ? 50_000 : 1 + index * 300, step * 20 + index);
    }
  }

  @BeforeEach
  void makeNetwork() throws Exception {
    assumeTrue(
        NetworkNamespace.isPossible()
            || (Fixtures.isCi() && System.getProperty("user.name").equals("root")),
        "needs root and iproute2");
    network = new NetworkNamespace();
  }

  @AfterEach
  void closeNetwork() {
    if (network != null) {
      network.close();
    }
  }

  private Shell start(int size, String transport, String failureTimeout) throws Exception {
    List<String> command =
        List.of(
            Shell.MUSTER,
            "run",
            "-n",
            "" + size,
            "--fail-fast",
            "--transport",
            transport,
            "-cp",
            System.getProperty("java.class.path"),
            Rank.class.getName());
    Shell job =
        new Shell(
            folder,
            Map.of("MUSTER_FAILURE_TIMEOUT", failureTimeout),
            network.inside(command).toArray(String[]::new));
    job.await(output -> output.contains("step 0"));
    return job;
  }

  private static void awaitTwoMoreSteps(Shell job) throws Exception {
    long before = job.output().lines().count();
    job.await(output -> output.lines().count() >= before + 2);
  }

  /** On this host with only loopback, nothing may be printed but the steps. */
  private void finish(Shell job) throws Exception {
    Files.createFile(folder.resolve("stop"));
    assertThat(job.finish(0).lines()).allMatch(line -> line.startsWith("[rank 0] step "));
  }

  private NetworkNamespace.Socket busiest() throws Exception {
    return Collections.max(
        network.sockets(), Comparator.comparingLong(NetworkNamespace.Socket::bytesSent));
  }

  @Test
  void fourRanksOnTcpOutliveResetsOfAllTheirConnectionsAndOfOneWithData() throws Exception {
    try (Shell job = start(4, "tcp", "10s")) {
      for (int i = 0; i < 5; i++) {
        assertThat(network.reset(List.of(busiest()))).isOne();
        awaitTwoMoreSteps(job);
        assertThat(network.resetAll()).isGreaterThanOrEqualTo(6);
        awaitTwoMoreSteps(job);
      }
      finish(job);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"udp", "ipc", "auto"})
  void theOtherTransportsGetTheirConnectionsBack(String transport) throws Exception {
    try (Shell job = start(2, transport, "10s")) {
      // The rendezvous has two, control one, and a link in shared memory its doorbell.
      int ends = transport.equals("udp") ? 6 : 8;
      for (int i = 0; i < 3; i++) {
        assertThat(network.resetAll()).isPositive();
        awaitTwoMoreSteps(job);
        Fixtures.eventually("the connections are back", () -> network.sockets().size() >= ends);
      }
      finish(job);
    }
  }

  /** No end is told, as when a NAT table has forgotten them. New connections get through. */
  @Test
  void connectionsThatSilentlyLoseAllPacketsAreReplaced() throws Exception {
    assumeTrue(network.sh("command -v nft || true").contains("nft"), "needs nftables");
    try (Shell job = start(2, "tcp", "4s")) {
      String pairs =
          network.sockets().stream()
              .map(socket -> socket.port() + " . " + socket.peerPort())
              .collect(Collectors.joining(", "));
      network.sh(
          "nft 'table inet muster { chain in { type filter hook input priority 0; tcp sport . tcp dport { %s } drop; }; }'"
              .formatted(pairs));
      awaitTwoMoreSteps(job);
      finish(job);
    }
  }
}
