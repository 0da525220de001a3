package io.muster.collectives;

import io.muster.transport.Frame;
import org.jspecify.annotations.Nullable;

/** What a frame of a collective carries. The ordinal is its code on the wire. */
public enum CollectiveFrameType {
  /** A chunk of a rank's input. */
  CONTRIBUTION,
  /** A chunk of a collective's result. */
  RESULT,
  /** The sender has taken half a window of chunks, so that many more may be sent to it. */
  WINDOW_ACK,
  /** The address of bytes that the receiver may read from the sender's memory. */
  EXPORT,
  /** The sender has read all of the exported bytes. */
  EXPORT_ACK,
  /** The sender cannot read the exported bytes. The payload says how many it has so far. */
  EXPORT_REFUSED,
  /** The id of the sender's shared buffer, for the receiver to map. */
  OFFER,
  /** The sender has mapped the offered shared buffer. */
  OFFER_ACK,
  /** The sender cannot map the offered shared buffer. */
  OFFER_REFUSED,
  /** A frame of a transfer between two devices. */
  DEVICE,
  /** The sender holds its result, and has reached the commit barrier. */
  PREPARED;

  private static final CollectiveFrameType[] ALL = values();

  /** Returns the type of a collective's frame, or null if its code is unknown. */
  public static @Nullable CollectiveFrameType of(Frame frame) {
    return frame.type() < ALL.length ? ALL[frame.type()] : null;
  }
}
