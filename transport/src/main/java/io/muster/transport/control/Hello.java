package io.muster.transport.control;

import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;

/**
 * The first message from whoever dials a rank. It names both ends, so a port that is used again can
 * never join two jobs.
 *
 * @param forData whether the socket is to become a data link, rather than carry control messages
 * @param wanted the incarnation that the sender means to reach
 */
record Hello(boolean forData, long wanted, PeerAddress sender) {
  Encoder encode() {
    Encoder out = new Encoder().putBoolean(forData).putLong(wanted);
    sender.encode(out);
    return out;
  }

  static Hello decode(Decoder in) {
    return new Hello(in.getBoolean(), in.getLong(), PeerAddress.decode(in));
  }
}
