package io.muster.tests.hosts;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.spawn.Jvm;
import io.muster.spawn.LocalRendezvous;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The rendezvous's address, as clusters have it. */
@Tag("outside")
class ClusterAddressesTest {
  @TempDir Path folder;
  private Cluster cluster;

  @BeforeEach
  void makeHosts() throws Exception {
    Cluster.assumePossible();
    cluster = new Cluster(folder, 3);
  }

  @AfterEach
  void endHosts() {
    if (cluster != null) {
      cluster.close();
    }
  }

  private Shell rank(int host, int rank, String master) throws IOException {
    return cluster.start(
        host,
        Map.of(
            "RANK",
            "" + rank,
            "WORLD_SIZE",
            "2",
            "MASTER_ADDR",
            master,
            "MASTER_PORT",
            "29500",
            "MUSTER_SECRET",
            SteadyJob.SECRET,
            "MUSTER_JOINING",
            "auto",
            "MUSTER_TIMEOUT",
            "1m"),
        Jvm.command(
            List.of("-XX:TieredStopAtLevel=1"),
            Jvm.classPath(),
            Steady.class.getName(),
            List.of()));
  }

  @Test
  void aNameWithAnUnderscoreComesLate() throws Exception {
    List<Shell> ranks = List.of(rank(0, 0, "train_master"), rank(1, 1, "train_master"));
    for (Shell rank : ranks) {
      rank.await(output -> output.contains("does not resolve"));
    }
    cluster.setName("train_master", Cluster.address(0));
    for (Shell rank : ranks) {
      SteadyJob.awaitSteps(rank, 1, 0, 1);
      assertThat(Shell.all("(WARNING)", rank.output())).hasSize(1);
    }
  }

  /**
   * As kube-proxy does, rank 1's host forwards the address. Rank 0's own host cannot reach it at
   * all.
   */
  private void forwardTo(int host) throws Exception {
    cluster.sh(
        1,
        "nft 'flush ruleset; table ip nat { chain out { type nat hook output priority -100; ip daddr 10.77.0.200 dnat to %s; }; }'"
            .formatted(Cluster.address(host)));
  }

  @Test
  void aServiceAddressIsForwardedToRankZeroAndThenToItsReplacement() throws Exception {
    forwardTo(0);
    Shell zero = rank(0, 0, "10.77.0.200");
    Shell one = rank(1, 1, "10.77.0.200");
    SteadyJob.awaitSteps(one, 1, 0, 1);
    // The connection to the rendezvous is left open, and leads nowhere.
    cluster.filter(1, "tcp sport 29500 ct reply ip saddr %s drop".formatted(Cluster.address(0)));
    zero.signalChildren("KILL");
    SteadyJob.awaitSteps(one, 1, 1);
    cluster.isolate(0);
    forwardTo(2);
    SteadyJob.awaitSteps(rank(2, 0, "10.77.0.200"), 1, 0, 1);
  }

  @Test
  void rankZeroLeavesItsOwnServerForOneThatComesUpAtTheNamedAddress() throws Exception {
    Shell zero = rank(0, 0, Cluster.address(1));
    Fixtures.eventually(
        "it has fallen back", () -> !cluster.sh(0, "ss -Htn state established").isEmpty());
    cluster.start(
        1,
        Map.of("MUSTER_SECRET", SteadyJob.SECRET),
        Jvm.command(List.of(), Jvm.classPath(), OnlyServes.class.getName(), List.of()));
    rank(2, 1, Cluster.address(1));
    SteadyJob.awaitSteps(zero, 1, 0, 1);
  }

  static final class OnlyServes {
    public static void main(String[] args) throws InterruptedException {
      try (var _ =
          new LocalRendezvous(
              URI.create("tcp://" + Cluster.address(1) + ":29500"), Secret.fromEnvironment())) {
        Thread.currentThread().join();
      }
    }
  }
}
