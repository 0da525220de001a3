package io.muster.group.runtime;

import static org.assertj.core.api.Assertions.assertThat;

import io.muster.core.Outcome;
import java.util.List;
import org.junit.jupiter.api.Test;

class RecoveryWarmUpTest {
  @Test
  void goesThroughAWholeRecovery() {
    assertThat(RecoveryWarmUp.run()).isEqualTo(new Outcome(1, List.of(0, 1)));
  }
}
