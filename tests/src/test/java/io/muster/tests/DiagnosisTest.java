package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.GroupStats;
import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What a rank reports about its operations: in warnings, exceptions, counters and JFR events. */
class DiagnosisTest {
  private final java.util.logging.Logger logger = java.util.logging.Logger.getLogger("io.muster");
  private final List<String> warnings = new CopyOnWriteArrayList<>();

  @BeforeEach
  void captureWarnings() {
    logger.setFilter(record -> warnings.add(record.getMessage()));
  }

  @AfterEach
  void stopCapturingWarnings() {
    logger.setFilter(null);
  }

  @Test
  void aLongWaitWarnsOnceAndItsTimeoutSaysWhatTheMissingRanksLastDid() {
    CountDownLatch timedOut = new CountDownLatch(2);
    LocalRanks.threads(
        3,
        options -> options.timeout(Duration.ofSeconds(6)),
        group -> {
          group.broadcast(Tensor.of(new float[5]), 1);
          if (group.rank() == 2) {
            timedOut.await();
            return;
          }
          Runnable call =
              group.rank() == 0 ? group::barrier : () -> group.recv(Tensor.of(new int[1]), 2, 9);
          OperationTimeoutException failure =
              catchThrowableOfType(OperationTimeoutException.class, call::run);
          assertThat(failure.missing()).isEqualTo(group.rank() == 0 ? List.of(1, 2) : List.of(2));
          assertThat(failure)
              .hasMessageContaining(
                  "Rank 2 is in no operation, and last ended broadcast(5 x FLOAT32, root 1) #0, begun ");
          timedOut.countDown();
          timedOut.await();
        });
    assertThat(warnings)
        .filteredOn(text -> text.startsWith("Rank 0 has waited"))
        .singleElement()
        .asString()
        .contains(
            "for ranks 1, 2 in barrier() #1",
            "for rank 2 in receive from rank 2 with tag 9",
            "Rank 2 is in no operation",
            "muster status --rendezvous tcp://");
    assertThat(warnings).filteredOn(text -> text.startsWith("Rank 1 has waited")).hasSize(1);
  }

  @Test
  void eachGroupHasItsOwnCounters() {
    LocalRanks.threads(
        3,
        world -> {
          world.barrier();
          if (world.rank() == 2) {
            return;
          }
          ProcessGroup pair = world.subgroup(List.of(0, 1));
          pair.allReduce(Tensor.of(new int[100]), ReduceOp.SUM);
          pair.batch(
                  List.of(
                      P2pOp.send(Tensor.of(new long[5]), 1 - pair.rank()),
                      P2pOp.recv(Tensor.of(new long[5]), 1 - pair.rank())))
              .forEach(Work::await);
          assertThatThrownBy(() -> world.broadcast(Tensor.of(new int[1]), 2))
              .isInstanceOf(RankFailedException.class);

          assertThat(pair.stats())
              .hasToString(
                  "GroupStats[collectives=1, sends=1, receives=1, failures=0, reruns=0, viewChanges=0, bytesSent=440, bytesReceived=440]");
          assertThat(world.stats())
              .extracting(
                  GroupStats::collectives,
                  GroupStats::sends,
                  GroupStats::failures,
                  GroupStats::viewChanges)
              .containsExactly(1L, 0L, 1L, 1L);
        });
  }

  @Test
  void jfrRecordsOperationsAndViewChanges(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("ranks.jfr");
    try (Recording recording = new Recording()) {
      recording.start();
      LocalRanks.threads(
          2,
          group -> {
            group.allReduce(Tensor.of(new float[10]), ReduceOp.MAX);
            if (group.rank() == 0) {
              assertThatThrownBy(() -> group.recv(Tensor.of(new int[1]), 1))
                  .isInstanceOf(RankFailedException.class);
              group.barrier();
            }
          });
      recording.dump(file);
    }
    Map<String, List<RecordedEvent>> events =
        RecordingFile.readAllEvents(file).stream()
            .collect(Collectors.groupingBy(event -> event.getEventType().getName()));
    assertThat(events.get("io.muster.Operation"))
        .map(
            event ->
                Stream.of("rank", "method", "sequence", "bytes", "failure")
                    .map(field -> "" + event.<Object>getValue(field))
                    .collect(Collectors.joining(" ")))
        .containsExactlyInAnyOrder(
            "0 allReduce 0 40 null",
            "1 allReduce 0 40 null",
            "0 recv -1 0 RankFailedException",
            "0 barrier 1 0 null");
    assertThat(events.get("io.muster.ViewChange"))
        .map(
            event ->
                event.getLong("epoch")
                    + " "
                    + event.getString("active")
                    + " "
                    + event.getString("cause"))
        .contains("1 [0] rank 1 has closed its group");
  }
}
