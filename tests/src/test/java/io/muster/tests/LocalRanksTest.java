package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowableOfType;

import io.muster.ProcessGroup;
import io.muster.core.RankFailedException;
import io.muster.core.Tensor;
import io.muster.testing.LocalRanks;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;

/**
 * Tests of {@link LocalRanks}. One checks that no child process is left, so they run in isolation.
 */
@Isolated
class LocalRanksTest {
  @Test
  void threadsRethrowTheFirstFailureAndStopTheRest() {
    IOException failure = new IOException("rank 1 gave up");
    assertThatThrownBy(
            () ->
                LocalRanks.threads(
                    3,
                    group -> {
                      switch (group.rank()) {
                        case 0 -> group.recv(Tensor.of(new int[1]), 2);
                        case 1 -> throw failure;
                        default -> new CountDownLatch(1).await();
                      }
                    }))
        .isSameAs(failure);
  }

  @Test
  void processesReportTheFirstFailureAndStopTheRest() {
    RankFailedException failure =
        catchThrowableOfType(RankFailedException.class, () -> LocalRanks.processes(2, Fails.class));
    assertThat(failure.ranks()).containsExactly(1);
    assertThat(failure).hasMessageContainingAll("rank 1", "status 1", "failing on purpose");
    assertThat(ProcessHandle.current().children()).isEmpty();
  }

  static final class Fails {
    public static void main(String[] args) throws InterruptedException {
      if (ProcessGroup.connect().rank() == 1) {
        throw new IllegalStateException("failing on purpose");
      }
      Thread.sleep(Duration.ofMinutes(10));
    }
  }
}
