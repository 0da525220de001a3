package io.muster.p2p;

import io.muster.transport.wire.WireException;

/**
 * What a point-to-point frame carries. The ordinal is its code on the wire. In the header, the
 * sequence is the message's id, the key is its tag unless stated here, and the detail is its dtype
 * unless it belongs to a transfer.
 */
enum P2pFrameType {
  /** A whole message, sent on credit. */
  EAGER,
  /** Request to send: the envelope of a message that waits at its sender, sent on credit. */
  RTS,
  /** An RTS that is sent without credit, in answer to {@link #WANT}. */
  SOLICITED_RTS,
  /** A frame of the transfer that carries a message after its CTS, in either direction. */
  TRANSFER,
  /** The sender gives up on a message for which it has sent an RTS. */
  WITHDRAW,
  /** The sender has messages but no credit. */
  STALLED,

  /** The receiver returns as many credits as the key says. A sequence of 1 cancels every WANT. */
  CREDIT,
  /** The receiver asks for the first message with a tag, whenever the sender is stalled. */
  WANT,
  /** Clear to send: a receive has matched an RTS. The key is 1 if its tensor is on a device. */
  CTS,
  /** The receiver cannot use a message, or the rest of it, and counts it as delivered. */
  DECLINE,
  /** The receiver is closing, and will post no more receives. */
  CLOSING;

  private static final P2pFrameType[] ALL = values();

  static P2pFrameType of(int code) {
    if (code >= ALL.length) {
      throw new WireException("unknown frame type " + code);
    }
    return ALL[code];
  }
}
