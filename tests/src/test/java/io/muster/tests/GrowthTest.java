package io.muster.tests;

import static org.assertj.core.api.Assertions.assertThatCode;

import io.muster.tests.soak.Growth;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * These are not timed. They are so large that a cost which grew with the number that wait would
 * keep them running for minutes to hours. {@code bin/soak growth} has the figures.
 */
class GrowthTest {
  @ParameterizedTest
  @EnumSource(Growth.Workload.class)
  void everyMessageOfALargeWorkloadIsRight(Growth.Workload workload) {
    assertThatCode(() -> Growth.time(workload, Math.min(workload.size, 200_000)))
        .doesNotThrowAnyException();
  }
}
