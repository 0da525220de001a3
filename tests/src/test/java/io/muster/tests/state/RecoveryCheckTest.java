package io.muster.tests.state;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.muster.ProcessGroup;
import io.muster.examples.ZeroOptimizer;
import io.muster.state.ElasticState;
import io.muster.testing.LocalRanks;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RecoveryCheckTest {
  @Test
  void theZeroExampleEndsWithTheSameBitsDespiteKills() {
    LocalRanks.checkRecovery(4, 1, "finished", ZeroOptimizer.class);
  }

  @Tag("slow")
  @ParameterizedTest
  @ValueSource(longs = {2, 3, 4, 5, 6, 7, 8, 9, 10, 11})
  void alsoWithOtherKillsAndSizes(long seed) {
    LocalRanks.checkRecovery(2 + (int) seed % 3, seed, "finished", ZeroOptimizer.class);
  }

  /** Has a variable that it fails to register. */
  static final class Forgetful {
    public static void main(String[] args) {
      try (ProcessGroup group = ProcessGroup.connect()) {
        long[] steps = {0};
        new ElasticState(group).requireAllRanks().run(50, _ -> steps[0]++);
        System.out.println("counted " + steps[0]);
      }
    }
  }

  @Test
  void aProgramThatForgetsSomeStateFails() {
    assertThatThrownBy(() -> LocalRanks.checkRecovery(2, 7, "counted", Forgetful.class))
        .isInstanceOf(AssertionError.class)
        .hasMessageContainingAll("With seed 7", "but the undisturbed run [counted 50]");
  }
}
