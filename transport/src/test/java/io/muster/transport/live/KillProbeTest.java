package io.muster.transport.live;

import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class KillProbeTest {
  private static final long MILLISECOND = 1_000_000;

  private final KillProbe probe = new KillProbe();

  @Test
  void aNewWaitDoesNotCutShortThePauseAfterAKill() {
    probe.pause(0);
    probe.restart(10 * MILLISECOND);

    assertThat(probe.tryProbe(49 * MILLISECOND)).isFalse();
    assertThat(probe.tryProbe(50 * MILLISECOND)).isTrue();
  }

  @Test
  void aWaitThatStartsAfterThePauseLooksSoon() {
    probe.pause(0);
    probe.restart(60 * MILLISECOND);

    assertThat(probe.untilDueNs(60 * MILLISECOND)).isEqualTo(MILLISECOND);
  }
}
