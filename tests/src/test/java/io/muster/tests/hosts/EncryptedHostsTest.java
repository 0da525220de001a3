package io.muster.tests.hosts;

import static io.muster.tests.hosts.SteadyJob.awaitSteps;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.store.StoreOptions;
import io.muster.store.TensorStore;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What can be read and changed on the network between two hosts. */
@Tag("outside")
class EncryptedHostsTest {
  private static final String RENDEZVOUS = "tcp://" + Cluster.address(0) + ":29500";
  private static final String IN_TENSOR = "in a tensor";
  private static final String IN_CONTROL = "in a control message";
  private static final String IN_STORE = "in the store";
  private static final String LAST_PACKET = "the last packet";

  @TempDir Path folder;

  @BeforeAll
  static void needsHosts() throws Exception {
    Cluster.assumePossible();
  }

  /** A rank that sends a known text in each way. */
  public static final class Talker {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect();
          TensorStore store =
              group.rank() == 0
                  ? TensorStore.serve(
                      StoreOptions.fromEnvironment().toBuilder()
                          .bindAddress(Cluster.address(0))
                          .memory(1 << 20)
                          .build())
                  : TensorStore.connect()) {
        group.allGatherBytes(IN_TENSOR.repeat(20_000).getBytes(ISO_8859_1));
        store.upsert(IN_STORE, IN_STORE.repeat(1_000).getBytes(ISO_8859_1));
        group.revoke(IN_CONTROL);
        group.resume();
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"tcp, 0, 3", "tcp, 1, 0", "udp, 1, 0"})
  void aCaptureHoldsTheProgramsBytesOnlyWithoutEncryption(
      String transport, String encrypt, int readable) throws Exception {
    Map<String, String> variables =
        Map.of(
            "MUSTER_ENCRYPT",
            encrypt,
            "MUSTER_TRANSPORT",
            transport,
            "MUSTER_STORE_SECRET",
            SteadyJob.SECRET,
            "MUSTER_STORE_ADDRESSES",
            Cluster.address(0) + ":5711");
    try (Cluster cluster = new Cluster(folder, 2)) {
      Shell tcpdump =
          cluster.start(
              0,
              Map.of(),
              List.of("sh", "-c", "exec tcpdump -Z root -B 32768 -U -i eth0 -w - > capture"));
      tcpdump.await(output -> output.contains("listening on"));
      SteadyJob job = new SteadyJob(cluster, folder, RENDEZVOUS);
      job.environment.putAll(variables);
      job.runs(Talker.class, List.of());
      List<Shell> launchers = job.found(2, 1);
      for (Shell launcher : launchers) {
        launcher.finish(0);
      }
      cluster.sh(1, "bash -c 'echo %s > /dev/udp/%s/9'".formatted(LAST_PACKET, Cluster.address(0)));
      Path file = folder.resolve("capture");
      Fixtures.eventually(
          "the capture is whole", () -> Files.readString(file, ISO_8859_1).contains(LAST_PACKET));

      String capture = Files.readString(file, ISO_8859_1);
      assertThat(capture.length()).isGreaterThan(2 * 20_000 * IN_TENSOR.length());
      assertThat(Stream.of(IN_TENSOR, IN_CONTROL, IN_STORE).filter(capture::contains))
          .hasSize(readable);
    }
  }

  /** A veth pair checks no checksums, so the altered packets reach Muster. */
  @ParameterizedTest
  @ValueSource(strings = {"tcp", "udp"})
  void alteredAndLostPacketsGiveNoWrongResult(String transport) throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      SteadyJob job = new SteadyJob(cluster, folder, RENDEZVOUS);
      job.environment.putAll(Map.of("MUSTER_ENCRYPT", "1", "MUSTER_TRANSPORT", transport));
      List<Shell> launchers = job.found(2, 1);
      awaitSteps(launchers.get(0), 3, 0, 1);
      assertThat(job.status(1)).contains("over " + transport);

      cluster.filter(
          1,
          "meta length > 1400 numgen inc mod 97 == 0 counter @th,8000,32 set 0",
          "meta length > 1400 numgen inc mod 101 == 0 drop");
      awaitSteps(launchers.get(0), 40, 0, 1);
      assertThat(cluster.packetsLostBy(1)).isGreaterThan(1);
      job.stop(launchers);
    }
  }
}
