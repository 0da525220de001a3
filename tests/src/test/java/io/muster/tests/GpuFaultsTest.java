package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.Transport;
import io.muster.core.DType;
import io.muster.core.RankFailedException;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import io.muster.testing.RunningRanks;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Processes that map each other's device memory, and die. */
class GpuFaultsTest implements WithGpu {
  private static final int COUNT = 3_000_000;

  /** On the stand-in, rank 2's device has no peer access. */
  static final class Summer {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        OnGpu gpu = OnGpu.ofRank(group.rank());
        Conformance.check(
            new Conformance.Job(4, group.view().active(), Transport.AUTO, 4), group, gpu);
        for (int salt = 0; group.view().active().size() > 2; salt++) {
          System.out.println("summing with " + group.view().active());
          Exercise.allReduce(COUNT, salt).check(group, gpu);
        }
        System.out.println("left with " + group.view().active());
      }
    }
  }

  @Test
  void everyCollectiveIsRightAndSurvivorsOutliveKills() {
    try (RunningRanks ranks = LocalRanks.start(4)) {
      ranks.runAll(Summer.class);
      ranks.awaitOutput(0, "summing with [0, 1, 2, 3]");
      ranks.kill(0);
      ranks.awaitOutput(2, "summing with [1, 2, 3]");
      ranks.kill(2);
      ranks.awaitSuccess();
      assertThat(ranks.awaitOutput(1, "left with")).endsWith("[1, 3]");
      assertThat(ranks.awaitOutput(3, "left with")).endsWith("[1, 3]");
    }
  }

  /** Rank 0 reads from a rank at the moment of its death: in a message, then in an all-reduce. */
  static final class Reader {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        OnGpu gpu = new OnGpu(0);
        Tensor message = gpu.zeros(DType.INT32, COUNT);
        if (group.rank() == 3) {
          group.send(message, 0);
        } else if (group.rank() == 0) {
          StandIn.killExporter(2, false);
          assertThatThrownBy(() -> group.recv(message, 3)).isInstanceOf(RankFailedException.class);
          assertThat(message.getLong(COUNT - 1)).as("rubbish was read").isNotZero();
          assertThat(StandIn.count(StandIn.Memory.IMPORTED)).as("a recovery frees nothing").isOne();
        }
        group.barrier();
        if (group.rank() == 0) {
          StandIn.killExporter(
              3, true); // In the second hop, when the tensor is partly overwritten.
        }
        Exercise.allReduce(COUNT, 0).check(group, gpu);
        assertThat(group.view().active()).hasSize(2).contains(0);
        System.out.println("left with " + group.view().active());
      }
      assertThat(StandIn.count(StandIn.Memory.IMPORTED)).isZero();
    }
  }

  @Test
  void nothingReadFromTheDeadIsTrusted() {
    StandIn.assumeInUse();
    try (RunningRanks ranks = LocalRanks.start(4)) {
      ranks.runAll(Reader.class);
      String left = ranks.awaitOutput(0, "left with");
      int survivor = left.endsWith("1]") ? 1 : 2;
      assertThat(ranks.awaitOutput(survivor, "left with")).isEqualTo(left);
      assertThat(List.of(0, survivor, 3 - survivor, 3).stream().map(ranks::awaitExit))
          .containsExactly(0, 0, 137, 137);
    }
  }
}
