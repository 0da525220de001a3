package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.core.EvictedException;
import io.muster.core.Message;
import io.muster.core.OperationTimeoutException;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** View listeners, waiting times, metrics and the log. */
class ObservingTest {
  @TempDir Path folder;

  @Test
  void listenersGetEveryViewInOrderThroughAnEvictionAndARejoin() {
    List<List<List<Integer>>> seen =
        Stream.<List<List<Integer>>>generate(ArrayList::new).limit(3).toList();
    LocalRanks.threads(
        2,
        group -> {
          group.onViewChange(
              _ -> {
                throw new IllegalStateException("This stops no other listener.");
              });
          group.onViewChange(view -> seen.get(group.rank()).add(view.active()));
          ProcessGroup subgroup = group.subgroup(List.of(0, 1));
          subgroup.barrier();
          if (group.rank() == 0) {
            subgroup.onViewChange(view -> seen.get(2).add(view.active()));
            group.evict(1, "a test");
            group.barrier();
            subgroup.barrier();
            group.recoverRanks(1);
          } else {
            Fixtures.eventually("it is evicted", () -> !group.isMember());
            group.join();
          }
          group.barrier();
        });
    assertThat(seen)
        .containsExactly(
            List.of(List.of(0), List.of(0, 1)), List.of(List.of(0, 1)), List.of(List.of(0)));
  }

  /**
   * With ten ranks a barrier takes two steps, so some wait for the late rank only through another.
   */
  @Test
  void aWaitCountsForTheRankThatIsLate() {
    LocalRanks.threads(
        10,
        group -> {
          group.barrier();
          Duration before = group.stats().waitedFor(9);
          if (group.rank() == 9) {
            for (int rank = 0; rank < 9; rank++) {
              group.recv(Tensor.of(new int[1]), rank);
            }
            group.barrier();
          } else {
            Work<Outcome> barrier = group.async().barrier();
            Fixtures.eventually(
                "it has waited for rank 9",
                () -> group.stats().waitedFor(9).minus(before).toMillis() >= 400);
            group.send(Tensor.of(new int[1]), 9);
            barrier.await();
          }
          assertThat(group.stats().waitedFor(group.rank())).isZero();
        });
  }

  @Test
  void aReceiveCountsOnlyWhileAThreadWaitsForIt() {
    CountDownLatch hasGivenUp = new CountDownLatch(1);
    LocalRanks.threads(
        2,
        group -> {
          if (group.rank() == 1) {
            group.send(Tensor.of(new int[1]), 0);
            hasGivenUp.await();
            group.send(Tensor.of(new int[1]), 0);
            return;
          }
          Work<Message> unattended = group.irecv(Tensor.of(new int[1]), 1);
          Fixtures.eventually("it has come", unattended::isDone);
          assertThat(group.stats().waitedFor(1)).isZero();
          Work<Message> awaited = group.irecv(Tensor.of(new int[1]), ProcessGroup.ANY_SOURCE);
          assertThatThrownBy(() -> awaited.await(Duration.ofMillis(50)))
              .isInstanceOf(OperationTimeoutException.class);
          hasGivenUp.countDown();
          awaited.await();
          assertThat(group.stats().waitedFor(1)).isPositive();
        });
  }

  /** Rank 1 takes 220 ms for each step and the others 20 ms. Rank 3 is evicted. */
  static final class OneSlowRank {
    public static void main(String[] args) throws InterruptedException {
      try (ProcessGroup group = ProcessGroup.connect()) {
        group.barrier();
        if (group.rank() == 0) {
          group.evict(3, "two\nlines");
        }
        for (int[] stop = {0}; stop[0] == 0; group.allReduce(Tensor.of(stop), ReduceOp.MAX)) {
          Thread.sleep(group.rank() == 1 ? 220 : 20);
          stop[0] = Files.exists(Path.of("stop")) ? 1 : 0;
        }
      } catch (EvictedException expected) {
        // Its work is done.
      }
    }
  }

  @Test
  void aScrapeAndTheStatusShowAViewChangeAndNameTheSlowRank() throws Exception {
    int port = Fixtures.freePort();
    String rendezvous = folder.resolve("meet").toUri().toString();
    Files.writeString(
        folder.resolve("log.properties"),
        """
        handlers=java.util.logging.ConsoleHandler
        java.util.logging.ConsoleHandler.level=FINE
        io.muster.level=FINE
        """);
    HttpRequest scrape =
        HttpRequest.newBuilder(URI.create("http://127.0.0.1:" + port + "/metrics")).build();
    try (Shell job =
            new Shell(
                folder,
                Map.of(),
                Shell.MUSTER,
                "run",
                "-n",
                "4",
                "--metrics-port",
                "" + port,
                "--rendezvous",
                rendezvous,
                "-J-Djava.util.logging.config.file=log.properties",
                "-cp",
                Fixtures.testClasses(),
                OneSlowRank.class.getName());
        HttpClient client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build()) {
      job.await(output -> Shell.all("(goes on with)", output).size() == 3);
      String[] metrics = {""};
      Fixtures.eventually(
          "rank 1 alone is named",
          () -> {
            Thread.sleep(200);
            metrics[0] = client.send(scrape, HttpResponse.BodyHandlers.ofString()).body();
            return Shell.all("muster_straggler.rank=.(\\d)\". 1", metrics[0]).equals(List.of("1"));
          });
      assertThat(metrics[0])
          .contains(
              "muster_members 3.0",
              "muster_view_changes_total{rank=\"0\"} 1.0",
              "muster_rank_up{rank=\"3\"} 0.0",
              "muster_waited_seconds_total{peer=\"1\",rank=\"2\"}");
      Fixtures.eventually(
          "the status says why",
          () ->
              Shell.muster(folder, 0, "status", "--rendezvous", rendezvous)
                  .matches("(?s).*\n  slow: .*\nrank 2 .*straggler: rank 1\n"));
      Files.createFile(folder.resolve("stop"));
      assertThat(job.finish(0))
          .contains(
              "FINE: Connected to the rendezvous",
              "FINE: Opened a link",
              "Rank 2 has founded",
              "round 0 was decided",
              "(two lines)")
          .matches("(\\[rank \\d] [-\\d :.]+ io.muster (FINE|WARNING): .*\n)+");
    }
  }
}
