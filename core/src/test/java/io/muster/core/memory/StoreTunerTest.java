package io.muster.core.memory;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class StoreTunerTest {
  private static final int BYTES = 1 << 18;

  private final StoreTuner tuner = new StoreTuner();

  /** Makes a period's writes, and returns the share that streamed. */
  private double streamedShare(long cachedNs, long streamingNs) {
    int streamed = 0;
    for (int i = 0; i < StoreTuner.WRITES_PER_PERIOD; i++) {
      streamed += tuner.isStreaming() ? 1 : 0;
      tuner.onWritten(BYTES, tuner.isStreaming() ? streamingNs : cachedNs);
    }
    return (double) streamed / StoreTuner.WRITES_PER_PERIOD;
  }

  @Test
  void itFollowsRanksThatAreMovedApartAndTogetherAgain() {
    assertThat(streamedShare(18_000, 24_000)).isLessThan(0.05);
    assertThat(streamedShare(64_000, 14_000)).isGreaterThan(0.9);
    streamedShare(18_000, 24_000);
    assertThat(streamedShare(18_000, 24_000)).isLessThan(0.05);
  }

  @Test
  void oneWriteThatLostItsCoreChangesNothing() {
    streamedShare(18_000, 24_000);
    for (int i = 0; i < 4 * StoreTuner.TRIAL_WRITES; i++) {
      tuner.onWritten(BYTES, tuner.isStreaming() ? 24_000 : 18_000);
    }
    tuner.onWritten(BYTES, 50_000_000);
    assertThat(tuner.isStreaming()).isFalse();
  }
}
