package io.muster.tests.hosts;

import static io.muster.tests.hosts.SteadyJob.awaitSteps;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.tests.Shell;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Tag("outside")
class HostsTest {
  @TempDir Path folder;

  @BeforeAll
  static void needsHosts() throws Exception {
    Cluster.assumePossible();
  }

  @Test
  void threeHostsOfTwoRanksLiveThroughABadNetwork() throws Exception {
    liveThroughABadNetwork("udp", 2);
  }

  @Test
  @Tag("slow")
  void threeHostsLiveThroughABadNetworkOnTcpWithTheRendezvousOnTheVictim() throws Exception {
    liveThroughABadNetwork("tcp", 0);
  }

  /** The victim is the host that is cut off, and later killed. */
  private void liveThroughABadNetwork(String transport, int victim) throws Exception {
    try (Cluster cluster = new Cluster(folder, 3)) {
      SteadyJob job = new SteadyJob(cluster, folder, "tcp://" + Cluster.address(0) + ":29500");
      job.environment.putAll(Map.of("MUSTER_TRANSPORT", transport, "MUSTER_TIMEOUT", "15s"));
      List<Shell> launchers = job.found(3, 2);
      Shell survivor = launchers.get(1);
      Integer[] all = {0, 1, 2, 3, 4, 5};
      Integer[] majority =
          Stream.of(all).filter(rank -> rank / 2 != victim).toArray(Integer[]::new);
      awaitSteps(survivor, 6, all);
      assertThat(Shell.all(", over (.*)", job.status(1))).hasSize(6).containsOnly(transport);

      cluster.lose(1);
      awaitSteps(survivor, 12, all);
      assertThat(cluster.packetsLostBy(1)).isPositive();
      cluster.heal();

      cluster.delay(2, 5);
      assertThat(awaitSteps(survivor, 16, all).subList(6, 16)).allMatch(micros -> micros > 10_000);
      cluster.heal();
      assertThat(survivor.output()).doesNotContain("WARNING");

      cluster.isolate(victim);
      awaitSteps(survivor, 6, majority);
      Shell minority = launchers.get(victim);
      minority.await(
          output ->
              Set.copyOf(Shell.all("\\[rank (\\d)] \\S+EvictedException", output)).size() == 2);
      assertThat(Set.copyOf(Shell.all(" over (\\[.*]), barriers", minority.output())))
          .containsExactly(List.of(all).toString());
      cluster.heal();
      awaitSteps(minority, 6, all);

      cluster.kill(victim);
      awaitSteps(survivor, 6, majority);
      job.stop(List.of(survivor, launchers.get(2 - victim)));
    }
  }

  /** Each host also has an interface that leads nowhere, and a firewall. */
  @ParameterizedTest
  @CsvSource({"auto, host0, shm and tcp", "udp, host0, udp", "udp, [fd77::1], udp"})
  void ranksAdvertiseTheAddressThatReachesTheRendezvous(String transport, String host, String links)
      throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      for (int each = 0; each < 2; each++) {
        cluster.filter(
            each,
            "th dport { 29500, 40000-40001 } accept",
            "tcp sport { 29500, 40000-40001 } accept",
            "meta l4proto { tcp, udp } drop");
      }
      SteadyJob job = new SteadyJob(cluster, folder, "tcp://" + host + ":29500");
      job.environment.putAll(
          Map.of("MUSTER_TRANSPORT", transport, "MUSTER_PORT_RANGE", "40000-40001"));
      List<Shell> launchers = job.found(2, 2);
      awaitSteps(launchers.get(1), 4, 0, 1, 2, 3);
      assertThat(job.status(1))
          .contains(
              "rank 3 at "
                  + (host.startsWith("[") ? "fd77:0:0:0:0:0:0:2" : Cluster.address(1))
                  + ", over "
                  + links);
      job.stop(launchers);
    }
  }

  /** The heartbeats are on TCP, and go on. */
  @Test
  void aRankThatGetsNoDatagramsIsDropped() throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      SteadyJob job = new SteadyJob(cluster, folder, "tcp://" + Cluster.address(0) + ":29500");
      job.environment.putAll(Map.of("MUSTER_TRANSPORT", "udp", "MUSTER_TIMEOUT", "10m"));
      List<Shell> launchers = job.found(2, 1);
      awaitSteps(launchers.get(0), 3, 0, 1);
      cluster.filter(1, "meta l4proto udp drop");
      launchers.get(1).await(output -> output.contains("the others could not reach it"));
      cluster.heal();
      awaitSteps(launchers.get(1), 3, 0, 1);
      job.stop(launchers);
    }
  }

  @Test
  void otherHostsNeedASecretOrTheInsecureSetting() throws Exception {
    try (Cluster cluster = new Cluster(folder, 2)) {
      SteadyJob job = new SteadyJob(cluster, folder, folder.resolve("meet").toUri().toString());
      job.environment.putAll(Map.of("MUSTER_SECRET", "", "MUSTER_BIND_ADDRESS", "10.77.0.0/24"));
      assertThat(job.run(0, "-n", "1").finish(1))
          .contains("10.77.0.1 is beyond it", "MUSTER_SECRET", "MUSTER_INSECURE=1");

      job.environment.putAll(Map.of("MUSTER_INSECURE", "1", "MUSTER_BIND_ADDRESS", "eth0"));
      List<Shell> launchers = job.found(2, 1);
      awaitSteps(launchers.get(0), 5, 0, 1);

      // Only a data link has packets this long, so the heartbeats go on, and each redial succeeds.
      cluster.filter(1, "meta l4proto tcp meta length > 1400 reject with tcp reset");
      launchers.get(1).await(output -> output.contains("EvictedException"));
      assertThat(launchers.get(1).output()).contains("the others could not reach it");
      cluster.heal();
      awaitSteps(launchers.get(1), 5, 0, 1);
      job.stop(launchers);
    }
  }
}
