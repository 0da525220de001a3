package io.muster.transport.link.aeron;

import static org.assertj.core.api.Assertions.assertThat;

import io.aeron.driver.CongestionControl;
import java.net.InetSocketAddress;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class CongestionWindowTest {
  private static final int PACKET = 1000;
  private static final long MS = 1_000_000;

  /** Stands for a CUBIC whose window has collapsed. */
  private static final class OnePacket implements CongestionControl {
    int losses;

    @Override
    public long onTrackRebuild(long a, long b, long c, long d, long e, long f, boolean isLoss) {
      losses += isLoss ? 1 : 0;
      return CongestionControl.packOutcome(PACKET, false);
    }

    @Override
    public int initialWindowLength() {
      return PACKET;
    }

    @Override
    public int maxWindowLength() {
      return 100 * PACKET;
    }

    @Override
    public boolean shouldMeasureRtt(long nowNs) {
      return false;
    }

    @Override
    public void onRttMeasurementSent(long nowNs) {}

    @Override
    public void onRttMeasurement(long nowNs, long rttNs, InetSocketAddress from) {}

    @Override
    public void close() {}
  }

  private final OnePacket cubic = new OnePacket();
  private final CongestionWindow window = new CongestionWindow(cubic, PACKET, 4 * MS);
  private long position;

  private long track(long nowNs, int packets, boolean foundGap) {
    long before = position;
    position += (long) packets * PACKET;
    return window.onTrackRebuild(
        nowNs, position, position, position + PACKET, before, position, foundGap);
  }

  private int packetsAfter(int packets, boolean foundGap) {
    return CongestionControl.receiverWindowLength(track(0, packets, foundGap)) / PACKET;
  }

  @Test
  void theLossesOfOneWindowCountOnce() {
    assertThat(packetsAfter(1, false)).isEqualTo(100);
    assertThat(packetsAfter(1, true)).isEqualTo(70);
    assertThat(packetsAfter(99, true)).isEqualTo(70);
    assertThat(cubic.losses).isEqualTo(1);
    assertThat(packetsAfter(1, true)).isBetween(48, 49);
    assertThat(cubic.losses).isEqualTo(2);
  }

  @Test
  void itKeepsFourPacketsAndGrowsByHalfAPacketForEachWindow() {
    int packets = packetsAfter(1, false);
    for (int i = 0; i < 20; i++) {
      packets = packetsAfter(200, true);
    }
    assertThat(packets).isEqualTo(4);
    for (int i = 0; i < 40; i++) {
      packets = packetsAfter(packets, false);
    }
    assertThat(packets).isBetween(22, 26);
  }

  @Test
  void theStatusIsRepeatedAfterARoundTripAndThenLessOften() {
    track(0, 1, false);
    assertThat(
            LongStream.range(1, 1000)
                .filter(ms -> CongestionControl.shouldForceStatusMessage(track(ms * MS, 0, false))))
        .containsExactly(4L, 12L, 28L, 60L);
  }
}
