package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.P2pOp;
import io.muster.ProcessGroup;
import io.muster.core.Tensor;
import io.muster.core.Work;
import io.muster.testing.LocalRanks;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The behaviour of Mooncake's CPU point-to-point tests, on real processes. */
class BatchOnProcessesTest {
  @ParameterizedTest
  @CsvSource({"ring, 4", "order, 2", "twoSenders, 4"})
  void passes(String scenario, int size, @TempDir Path results) throws IOException {
    LocalRanks.processes(size, Rank.class, scenario, results.toString());

    List<String> received = new ArrayList<>();
    for (int rank = 0; rank < size; rank++) {
      received.add(Files.readString(results.resolve("" + rank)));
    }
    assertThat(String.join(" ", received))
        .isEqualTo(
            Map.of(
                    "ring",
                    "[3] [0] [1] [2]",
                    "order",
                    "[] [0, 1, 2, 3]",
                    "twoSenders",
                    "[101] [100, 200] [] []")
                .get(scenario));
  }

  static final class Rank {
    private final List<P2pOp> ops = new ArrayList<>();
    private final List<Tensor> inbox = new ArrayList<>();

    public static void main(String[] args) throws IOException {
      try (ProcessGroup group = ProcessGroup.connect()) {
        Rank rank = new Rank();
        rank.plan(args[0], group.rank(), group.size());
        group.batch(rank.ops).forEach(Work::await);
        Files.writeString(
            Path.of(args[1], "" + group.rank()),
            rank.inbox.stream().map(tensor -> tensor.getLong(0)).toList().toString());
      }
    }

    private void plan(String scenario, int rank, int size) {
      if (scenario.equals("ring")) {
        send(rank, (rank + 1) % size).receive((rank + size - 1) % size);
      } else if (scenario.equals("order")) {
        for (int i = 0; i < 4; i++) {
          var _ = rank == 0 ? send(i, 1) : receive(0);
        }
      } else if (rank == 0) {
        send(100, 1).receive(1);
      } else if (rank == 1) {
        receive(0).receive(2).send(101, 0);
      } else if (rank == 2) {
        send(200, 1);
      }
    }

    private Rank send(long value, int peer) {
      ops.add(P2pOp.send(Tensor.of(new long[] {value}), peer));
      return this;
    }

    private Rank receive(int peer) {
      inbox.add(Tensor.of(new long[] {-1}));
      ops.add(P2pOp.recv(inbox.getLast(), peer));
      return this;
    }
  }
}
