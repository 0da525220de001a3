package io.muster.transport;

import io.muster.transport.wire.WireException;

/** What a frame carries. The ordinal is its code on the wire. */
public enum FrameType {
  /** A chunk of a rank's input. */
  CONTRIBUTION,
  /** A chunk of a collective's result. */
  RESULT,
  /** The address of bytes that the receiver may read from the sender's memory. */
  EXPORT,
  /** The number of the sender's shared buffer, for the receiver to map. */
  OFFER,
  /**
   * The receiver cannot map that shared buffer; or cannot read a loan, and has this many bytes so
   * far.
   */
  REFUSAL,
  /**
   * Lets the sender go on: a shared buffer is mapped, a loan has been read, or half a window of
   * chunks.
   */
  ACK,
  /** A word of a transfer between two devices. */
  DEVICE_COLLECTIVE,
  /** "I hold my result." */
  PREPARED,

  /** A whole message, sent on credit. */
  EAGER,
  /** The envelope of a message that waits at its sender, sent on credit. */
  RTS,
  /** Such an envelope, sent without credit in answer to {@link #WANT}. */
  SOLICITED_RTS,
  /** A chunk of a granted message. */
  CHUNK,
  /** A word of the transfer that carries a granted message between two devices. */
  DEVICE_MESSAGE,
  /** The sender gives up on an announced message. */
  WITHDRAW,
  /** The sender has messages but no credit. */
  STALLED,

  /** The receiver gives slots back. */
  CREDIT,
  /** The receiver asks a stalled sender for its first message with a tag. */
  WANT,
  /** The receiver is ready for an announced message. The key is 1 if it is on a device. */
  CTS,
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
    return ordinal() <= PREPARED.ordinal();
  }
}
