package io.muster.tests;

import static io.muster.tests.Fixtures.pattern;
import static org.assertj.core.api.Assertions.assertThat;

import io.muster.ProcessGroup;
import io.muster.core.Outcome;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;

/** It mostly sleeps, so it runs beside the other tests, in processes of its own. */
@Execution(ExecutionMode.CONCURRENT)
class LateReceiveTest {
  @Test
  void aReceivePostedAMinuteAfterItsSendIsDeliveredAndNobodyIsSuspected() {
    LocalRanks.processes(2, Late.class);
  }

  static final class Late {
    public static void main(String[] args) throws InterruptedException {
      try (ProcessGroup group = ProcessGroup.connect()) {
        Thread.sleep(Duration.ofMinutes(group.rank()));
        for (int count : new int[] {1, 1 << 20}) {
          int[] data = pattern(count, group.rank());
          if (group.rank() == 0) {
            group.send(Tensor.of(data), 1);
          } else {
            group.recv(Tensor.of(data), 0);
          }
          assertThat(data).isEqualTo(pattern(count, 0));
        }
        assertThat(group.barrier()).isEqualTo(new Outcome(0, List.of(0, 1)));
      }
    }
  }
}
