package io.muster.core.internal;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class RanksTest {
  @Test
  void onlyLongRunsAreNamedAsRanges() {
    assertThat(Ranks.name(Ranks.where(1024, rank -> rank != 3 && rank != 12 && rank != 1022)))
        .isEqualTo("ranks 0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 13 to 1021, 1023");
  }
}
