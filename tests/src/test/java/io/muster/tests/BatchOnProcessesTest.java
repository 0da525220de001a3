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
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The behaviour of Mooncake's CPU point-to-point tests, on real processes. */
class BatchOnProcessesTest {
  /** Returns where the ranks keep their tensors, for {@link Place#named}. */
  String place() {
    return "host";
  }

  @Test
  void ringThenOrderThenTwoSenders(@TempDir Path results) throws IOException {
    LocalRanks.processes(4, Rank.class, place(), results.toString());
    assertThat(received(results, "ring")).containsExactly("[3]", "[0]", "[1]", "[2]");
    assertThat(received(results, "order")).containsExactly("[]", "[0, 1, 2, 3]", "[]", "[]");
    assertThat(received(results, "twoSenders")).containsExactly("[101]", "[100, 200]", "[]", "[]");
  }

  private static List<String> received(Path results, String scenario) throws IOException {
    List<String> received = new ArrayList<>();
    for (int rank = 0; rank < 4; rank++) {
      received.add(Files.readString(results.resolve(scenario + rank)));
    }
    return received;
  }

  static final class Rank {
    private final List<P2pOp> ops = new ArrayList<>();
    private final List<Tensor> inbox = new ArrayList<>();
    private final Place place;

    private Rank(Place place) {
      this.place = place;
    }

    public static void main(String[] args) throws IOException {
      try (ProcessGroup group = ProcessGroup.connect()) {
        for (String scenario : List.of("ring", "order", "twoSenders")) {
          Rank rank = new Rank(Place.named(args[0], group.rank()));
          rank.plan(scenario, group.rank(), group.size());
          group.batch(rank.ops).forEach(Work::await);
          Files.writeString(
              Path.of(args[1], scenario + group.rank()),
              rank.inbox.stream().map(tensor -> tensor.getLong(0)).toList().toString());
        }
      }
    }

    private void plan(String scenario, int rank, int size) {
      if (scenario.equals("ring")) {
        send(rank, (rank + 1) % size).receive((rank + size - 1) % size);
      } else if (scenario.equals("order")) {
        for (int i = 0; i < 4 && rank < 2; i++) {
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
      ops.add(P2pOp.send(place.take(Tensor.of(new long[] {value})), peer));
      return this;
    }

    private Rank receive(int peer) {
      inbox.add(place.take(Tensor.of(new long[] {-1})));
      ops.add(P2pOp.recv(inbox.getLast(), peer));
      return this;
    }
  }
}
