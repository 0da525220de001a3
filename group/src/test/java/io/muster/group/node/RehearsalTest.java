package io.muster.group.node;

import io.muster.core.Outcome;
import java.util.List;
import org.junit.jupiter.api.Test;
import static org.assertj.core.api.Assertions.assertThat;
class RehearsalTest {
  @Test
  void goesThroughAWholeRecovery() {
    assertThat(Rehearsal.run()).isEqualTo(new Outcome(1, List.of(0, 1)));
  }
}
