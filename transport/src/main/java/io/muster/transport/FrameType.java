package io.muster.transport;

import io.muster.transport.wire.WireException;

/** What a frame carries. The ordinal is its code on the wire. */
public enum FrameType {
  /** A piece of a rank's input. */
  CONTRIBUTION,
  /** A piece of a collective's result. */
  RESULT,
  /** The address of bytes that the receiver may read from the sender's memory. */
  LOAN,
  /** The number of the sender's board, for the receiver to map. */
  OFFER,
  /** The receiver cannot map that board; or cannot read a loan, and has this many bytes so far. */
  REFUSAL,
  /** Lets the sender go on: a board is mapped, a loan has been read, or half a window of pieces. */
  ACK,
  /** A word of a shipment between two devices. */
  SHIPMENT,
  /** "I hold my result." */
  HOLD,

  /** A whole message, sent on credit. */
  EAGER,
  /** The envelope of a message that waits at its sender, sent on credit. */
  ANNOUNCE,
  /** Such an envelope, sent without credit in answer to {@link #WANT}. */
  SOLICITED,
  /** A piece of a granted message. */
  CHUNK,
  /** A word of the shipment that carries a granted message between two devices. */
  FREIGHT,
  /** The sender gives up on an announced message. */
  WITHDRAW,
  /** The sender has messages but no credit. */
  STALLED,

  /** The receiver gives slots back. */
  CREDIT,
  /** The receiver asks a stalled sender for its first message with a tag. */
  WANT,
  /** The receiver is ready for an announced message. The key is 1 if it is on a device. */
  GRANT,
  /** The receiver cannot use an announced or granted message, and counts it as delivered. */
  DECLINE,
  /** The receiver is closing, and will post no more receives. */
  CLOSING;

  private static final FrameType[] ALL = values();

  static FrameType of(int code) {
    if (code >= ALL.length) {
      throw new WireException("unknown frame type " + code);
    }
    return ALL[code];
  }

  /** Returns whether it belongs to a collective, rather than to a point-to-point message. */
  public boolean isCollective() {
    return ordinal() <= HOLD.ordinal();
  }
}
