package io.muster.transport.link.aeron;

import static org.assertj.core.api.Assertions.assertThat;

import io.aeron.protocol.DataHeaderFlyweight;
import io.aeron.protocol.NakFlyweight;
import java.nio.ByteBuffer;
import org.junit.jupiter.api.Test;

class LossRecoveryTest {
  private static final long MS = 1_000_000;

  private final LossRecovery recovery = new LossRecovery(10 * MS);

  private void send(int term, int offset, long nowNs) {
    DataHeaderFlyweight header = new DataHeaderFlyweight(ByteBuffer.allocate(32));
    recovery.onSent(header.sessionId(3).streamId(4).termId(term).termOffset(offset), 64, nowNs);
  }

  private boolean admits(int offset, long nowNs) {
    return recovery.admits(new NakFlyweight(ByteBuffer.allocate(32)).termOffset(offset), nowNs);
  }

  /** The numbers of terms start at random, and wrap around. */
  @Test
  void aProbeIsAHeartbeatAtTheEndOfTheNewestData() {
    assertThat(recovery.takeProbe(0)).isNull();
    send(Integer.MAX_VALUE, 4096, 0);
    send(Integer.MIN_VALUE, 128, MS);
    send(Integer.MAX_VALUE, 4096, 2 * MS);
    assertThat(recovery.takeProbe(10 * MS)).isNull();

    DataHeaderFlyweight probe = new DataHeaderFlyweight(recovery.takeProbe(11 * MS));
    assertThat(DataHeaderFlyweight.isHeartbeat(probe, probe.capacity())).isTrue();
    assertThat(new int[] {probe.sessionId(), probe.streamId(), probe.termId(), probe.termOffset()})
        .containsExactly(3, 4, Integer.MIN_VALUE, 192);
  }

  @Test
  void aNakIsAnsweredAgainOnlyWhenTheAnswerMustHaveBeenLost() {
    assertThat(admits(0, 0)).isTrue();
    assertThat(admits(0, 14 * MS)).isFalse();
    assertThat(admits(0, 15 * MS)).isTrue();
    assertThat(admits(64, 16 * MS)).isTrue();
  }
}
