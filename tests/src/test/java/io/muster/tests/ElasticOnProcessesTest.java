package io.muster.tests;

import static io.muster.tests.Fixtures.eventually;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.GroupOptions;
import io.muster.ProcessGroup;
import io.muster.core.ReduceOp;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Mooncake's tests of extension and of deferred recovery, step for step, on real processes. Each
 * process gets three arguments: a folder in which the processes signal each other by creating
 * files, the rendezvous, and the {@link #place} of its tensors.
 */
class ElasticOnProcessesTest {
  @TempDir Path signals;

  /** Returns where the ranks keep their tensors, for {@link Place#named}. */
  String place() {
    return "host";
  }

  private static long sum(String[] args, ProcessGroup group, int own) {
    try (Place place = Place.named(args[2], group.rank())) {
      Tensor data = place.take(Tensor.of(new int[] {own}));
      group.allReduce(data, ReduceOp.SUM);
      return data.getLong(0);
    }
  }

  private static void raiseSignal(String[] args, String signal) throws IOException {
    Files.writeString(Path.of(args[0], signal), "");
  }

  private static void awaitSignal(String[] args, String signal) throws Exception {
    eventually(signal, () -> Files.exists(Path.of(args[0], signal)));
  }

  /** Returns options for the test's own rendezvous, which rank 0 hosts. */
  private static GroupOptions.Builder options(String[] args, int rank, int size) {
    return GroupOptions.builder()
        .rendezvous(URI.create(args[1]))
        .rank(rank)
        .size(size)
        .timeout(Duration.ofMinutes(1));
  }

  private void spawn(int processes, Class<?> worker) throws IOException {
    LocalRanks.processes(
        processes, worker, signals.toString(), "tcp://127.0.0.1:" + Fixtures.freePort(), place());
  }

  @Test
  void newcomersFillAnExtendedGroup() throws IOException {
    spawn(4, Extension.class);
  }

  static final class Extension {
    public static void main(String[] args) throws Exception {
      int rank = Integer.parseInt(System.getenv("RANK"));
      ProcessGroup group;
      if (rank < 2) {
        group = ProcessGroup.connect(options(args, rank, 2).build());
        assertThat(sum(args, group, rank + 1)).isEqualTo(3);
        if (rank == 0) {
          raiseSignal(args, "extend");
        }
        group.extendTo(4);
      } else {
        awaitSignal(args, "extend");
        group = ProcessGroup.connect(options(args, rank, 4).build());
      }
      assertThat(sum(args, group, rank + 1)).isEqualTo(10);
    }
  }

  @Test
  void aReplacementTakesPartOnlyOnceItIsRecovered() throws IOException {
    spawn(5, Recovery.class);
  }

  static final class Recovery {
    private static final int LOST_RANK = 1;

    public static void main(String[] args) throws Exception {
      int rank = Integer.parseInt(System.getenv("RANK"));
      if (rank < 4) {
        founder(args, rank);
      } else {
        replacement(args);
      }
    }

    private static void founder(String[] args, int rank) throws Exception {
      ProcessGroup group = ProcessGroup.connect(options(args, rank, 4).build());
      eventually("all have shaken hands", () -> group.syncedRanks() == 4);
      if (rank == LOST_RANK) {
        return;
      }
      assertThat(sum(args, group, rank)).isEqualTo(6 - LOST_RANK);

      if (args[2].equals("host")) {
        Thread.sleep(5000); // As in Mooncake's test, the group idles with an empty slot.
      }
      raiseSignal(args, "recover");
      eventually("the replacement is connected", () -> group.peerState(LOST_RANK));
      assertThat(sum(args, group, rank)).isEqualTo(6 - LOST_RANK);

      awaitSignal(args, "join_ready");
      group.recoverRanks(LOST_RANK);
      assertThat(sum(args, group, rank)).isEqualTo(6);
    }

    private static void replacement(String[] args) throws Exception {
      awaitSignal(args, "recover");
      ProcessGroup group = ProcessGroup.connect(options(args, LOST_RANK, 4).joining(true).build());
      assertThat(sum(args, group, LOST_RANK)).isEqualTo(LOST_RANK);

      raiseSignal(args, "join_ready");
      assertThat(group.join()).containsExactly(LOST_RANK);
      assertThat(sum(args, group, LOST_RANK)).isEqualTo(6);
    }
  }
}
