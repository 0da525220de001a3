package io.muster.transport.link.aeron;

import io.aeron.protocol.DataHeaderFlyweight;
import io.aeron.protocol.HeaderFlyweight;
import io.aeron.protocol.NakFlyweight;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * Fits the sending side of one link to its path. Aeron's timers are the same for all links.
 *
 * <ul>
 *   <li>A receiver finds that the last datagram was lost only when a heartbeat comes, which Aeron
 *       sends after 100 ms. A collective always waits for a last datagram, so this sends earlier
 *       heartbeats, as TCP sends tail loss probes.
 *   <li>A receiver repeats its NAK sooner than an answer can come on a long path. Those repeats are
 *       ignored.
 * </ul>
 */
final class LossRecovery {
  final long roundTripNs;

  private final BackoffTimer probes;
  private final ByteBuffer heartbeatBytes = ByteBuffer.allocate(DataHeaderFlyweight.HEADER_LENGTH);

  /** Names the position after the last new datagram. */
  private final DataHeaderFlyweight heartbeat = new DataHeaderFlyweight(heartbeatBytes);

  private boolean hasSent;

  /** Where the gap of the last answered NAK starts, as its term and offset; and when that was. */
  private long answeredGap = -1;

  private long answeredNs;

  LossRecovery(long roundTripNs) {
    this.roundTripNs = roundTripNs;
    probes = new BackoffTimer(roundTripNs);
    heartbeat
        .version(HeaderFlyweight.CURRENT_VERSION)
        .flags(DataHeaderFlyweight.BEGIN_AND_END_FLAGS)
        .headerType(HeaderFlyweight.HDR_TYPE_DATA);
  }

  /** Notes a datagram of data, which may be a retransmission. */
  void onSent(DataHeaderFlyweight first, int length, long nowNs) {
    int termsAhead = first.termId() - heartbeat.termId();
    int end = first.termOffset() + length;
    if (!hasSent || termsAhead > 0 || (termsAhead == 0 && end > heartbeat.termOffset())) {
      hasSent = true;
      heartbeat.sessionId(first.sessionId()).streamId(first.streamId());
      heartbeat.termId(first.termId()).termOffset(end);
      probes.restart(nowNs);
    }
  }

  /** Returns a heartbeat to send, if one is due. */
  @Nullable ByteBuffer takeProbe(long nowNs) {
    return probes.takeIfDue(nowNs) ? heartbeatBytes.clear() : null;
  }

  /** Returns whether a NAK is to be answered. */
  boolean admits(NakFlyweight nak, long nowNs) {
    long gap = (long) nak.termId() << Integer.SIZE | nak.termOffset();
    if (gap == answeredGap && nowNs - answeredNs < roundTripNs + roundTripNs / 2) {
      return false;
    }
    answeredGap = gap;
    answeredNs = nowNs;
    return true;
  }
}
