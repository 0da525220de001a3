package io.muster.tests.hosts;

import static io.muster.tests.hosts.SteadyJob.awaitSteps;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.hazelcast.core.HazelcastInstance;
import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.RendezvousException;
import io.muster.core.Work;
import io.muster.hazelcast.HazelcastRendezvous;
import io.muster.spawn.Jvm;
import io.muster.tests.Fixtures;
import io.muster.tests.Shell;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class HazelcastTest {
  @TempDir Path folder;

  @Test
  @Tag("slow")
  void aReplacementJoinsAfterRankZerosHostAndItsMemberWereKilled() throws Exception {
    Cluster.assumePossible();
    try (Cluster cluster = new Cluster(folder, 3)) {
      List<Shell> members = new ArrayList<>();
      for (int host = 0; host < 2; host++) {
        List<String> args =
            List.of(
                Cluster.address(host), Cluster.address(0) + ":5701", Cluster.address(1) + ":5701");
        members.add(
            cluster.start(
                host,
                Map.of(),
                Jvm.command(List.of(), Jvm.classPath(), HazelcastMember.class.getName(), args)));
      }
      for (Shell member : members) {
        member.await(output -> output.contains("ready"));
      }
      SteadyJob job =
          new SteadyJob(
              cluster,
              folder,
              "hazelcast://" + Cluster.address(0) + "," + Cluster.address(1) + "/job");
      // Rank 0 comes first, so that the rendezvous server is on its host as well.
      job.run(0, "-n", "1", "--nnodes", "3", "--node-rank", "0");
      Fixtures.eventually(
          "rank 0 and its server listen", () -> cluster.sh(0, "ss -Hltn").lines().count() == 3);
      Shell one = job.run(1, "-n", "1", "--nnodes", "3", "--node-rank", "1");
      Shell two = job.run(2, "-n", "1", "--nnodes", "3", "--node-rank", "2");
      awaitSteps(one, 5, 0, 1, 2);

      cluster.kill(0);
      awaitSteps(one, 5, 1, 2);
      Shell replacement = job.run(2, "--join", "-n", "1");
      awaitSteps(replacement, 5, 0, 1, 2);
      assertThat(replacement.output()).contains("joined with [0]");
      job.stop(List.of(one, two, replacement));
    }
  }

  @Test
  void ranksMeetOnAnInstanceOrAsClientsAndLeaveNothing() throws Exception {
    int port = Fixtures.freePort();
    HazelcastInstance member =
        HazelcastMember.start("127.0.0.1", port, List.of("127.0.0.1:" + port));
    try {
      Map<String, Object> map = member.getMap("muster.rendezvous");
      map.put("my job", "not a server record");
      List<URI> uris =
          List.of(
              HazelcastRendezvous.on(member, "my job"),
              URI.create("hazelcast://127.0.0.1:" + port + "/my%20job"));
      List<CompletableFuture<ProcessGroup>> groups =
          Stream.of(0, 1)
              .map(
                  rank ->
                      GroupOptions.builder()
                          .rendezvous(uris.get(rank))
                          .rank(rank)
                          .size(2)
                          .secret("s")
                          .build())
              .map(options -> Fixtures.onThread(() -> ProcessGroup.connect(options)))
              .toList();
      try (ProcessGroup zero = groups.get(0).join();
          ProcessGroup one = groups.get(1).join()) {
        Work<Outcome> barrier = zero.async().barrier();
        assertThat(one.barrier()).isEqualTo(barrier.await());
        assertThat(clientThreads()).isNotEmpty();
      }
      Fixtures.eventually("the client's threads have ended", () -> clientThreads().isEmpty());
      assertThat(member.getLifecycleService().isRunning()).isTrue();

      String[] command =
          Jvm.command(
                  List.of(),
                  Jvm.classPath(),
                  NeverCloses.class.getName(),
                  List.of("" + uris.get(1)))
              .toArray(String[]::new);
      try (Shell neverCloses = new Shell(folder, Map.of(), command)) {
        assertThat(neverCloses.finish(0)).contains("connected").doesNotContain("Exception");
      }
    } finally {
      member.getLifecycleService().terminate();
    }
  }

  /** Returns from {@code main} with its group open. */
  static final class NeverCloses {
    public static void main(String[] args) {
      var _ =
          ProcessGroup.connect(
              GroupOptions.builder().rendezvous(URI.create(args[0])).rank(0).size(1).build());
      System.out.println("connected");
    }
  }

  private static List<Thread> clientThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().matches("muster-(hazelcast|exit).*"))
        .toList();
  }

  @Test
  void anAbsentClusterIsNamed() throws IOException {
    String member = "127.0.0.1:" + Fixtures.freePort();
    GroupOptions.Builder options =
        GroupOptions.builder().rank(0).size(1).timeout(Duration.ofSeconds(1));
    assertThatThrownBy(
            () ->
                ProcessGroup.connect(
                    options
                        .rendezvous(URI.create("hazelcast://" + member + "/job?cluster=prod"))
                        .build()))
        .isInstanceOf(RendezvousException.class)
        .hasMessageContaining("no member of a cluster named \"prod\" answers at " + member);
  }

  @ParameterizedTest
  @CsvSource({
    "hazelcast://a:5701, names no job",
    "hazelcast:///job, names no member",
    "hazelcast://a:99999/job, port 99999",
    "hazelcast://a/job?clustr=x, unknown setting clustr"
  })
  void aBadUriIsExplained(URI uri, String fault) {
    assertThatThrownBy(() -> GroupOptions.builder().rendezvous(uri))
        .hasMessageContainingAll(fault, "Write it like");
  }
}
