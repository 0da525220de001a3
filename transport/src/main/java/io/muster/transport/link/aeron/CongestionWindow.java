package io.muster.transport.link.aeron;

import io.aeron.driver.CongestionControl;
import java.net.InetSocketAddress;

/**
 * The window that a link's receiver grants its sender. It is Aeron's CUBIC with two rules of RFC
 * 9438 that Aeron lacks or keeps behind a system property. Without them, its window falls to a few
 * packets beside a TCP stream, and stays there for seconds.
 *
 * <ul>
 *   <li>The losses of one window count as one.
 *   <li>The window is never less than that of a TCP in its additive phase, which CUBIC's curve is
 *       too slow for on short paths.
 * </ul>
 *
 * <p>It also repeats the status message when data stops coming, because the sender may be waiting
 * for one that was lost.
 */
final class CongestionWindow implements CongestionControl {
  /** The share of the window that remains after a loss. */
  private static final double DECREASE = 0.7;

  /** The packets that are added for each window, which makes that decrease as fair as halving. */
  private static final double INCREASE = 3 * (1 - DECREASE) / (1 + DECREASE);

  private static final int MIN_PACKETS = 4;

  private final CongestionControl cubic;
  private final int packetBytes;
  private final BackoffTimer statusRepeats;

  private double additiveBytes;
  private int windowBytes;

  /** A gap before this position is in data that was sent before the last decrease. */
  private long recoveryEnd;

  private long lastConsumed;

  CongestionWindow(CongestionControl cubic, int packetBytes, long roundTripNs) {
    this.cubic = cubic;
    this.packetBytes = packetBytes;
    statusRepeats = new BackoffTimer(roundTripNs);
    windowBytes = cubic.initialWindowLength();
    additiveBytes = cubic.maxWindowLength();
  }

  @Override
  public long onTrackRebuild(
      long nowNs,
      long consumed,
      long lastStatusPosition,
      long highestReceived,
      long rebuiltBefore,
      long rebuilt,
      boolean foundGap) {
    boolean isNewLoss = foundGap && rebuilt >= recoveryEnd;
    if (isNewLoss) {
      recoveryEnd = Math.max(highestReceived, lastStatusPosition + windowBytes);
      additiveBytes = Math.max(MIN_PACKETS * packetBytes, DECREASE * windowBytes);
    } else {
      additiveBytes += INCREASE * packetBytes * (rebuilt - rebuiltBefore) / additiveBytes;
    }
    long outcome =
        cubic.onTrackRebuild(
            nowNs,
            consumed,
            lastStatusPosition,
            highestReceived,
            rebuiltBefore,
            rebuilt,
            isNewLoss);
    int additive = (int) Math.min(additiveBytes, maxWindowLength());
    windowBytes =
        Math.max(
            CongestionControl.receiverWindowLength(outcome), additive - additive % packetBytes);
    if (consumed != lastConsumed) {
      lastConsumed = consumed;
      statusRepeats.restart(nowNs);
    }
    return CongestionControl.packOutcome(
        windowBytes,
        statusRepeats.takeIfDue(nowNs) || CongestionControl.shouldForceStatusMessage(outcome));
  }

  @Override
  public int initialWindowLength() {
    return cubic.initialWindowLength();
  }

  @Override
  public int maxWindowLength() {
    return cubic.maxWindowLength();
  }

  /** The round trip is measured once, when the link is opened. */
  @Override
  public boolean shouldMeasureRtt(long nowNs) {
    return false;
  }

  @Override
  public void onRttMeasurementSent(long nowNs) {}

  @Override
  public void onRttMeasurement(long nowNs, long rttNs, InetSocketAddress from) {}

  @Override
  public void close() {
    cubic.close();
  }
}
