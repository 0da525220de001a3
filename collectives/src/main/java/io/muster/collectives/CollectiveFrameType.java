package io.muster.collectives;

import io.muster.transport.Frame;
import org.jspecify.annotations.Nullable;

/** What a frame of a collective carries. The ordinal is its code on the wire. */
public enum CollectiveFrameType {
  /** A chunk of a rank's input. */
  CONTRIBUTION,
  /** A chunk of a collective's result. */
  RESULT,
  /** The sender has read all that it was referred to in the receiver's tensors. */
  RELEASE,
  /** A frame of a transfer, in either direction. */
  TRANSFER,
  /** The sender holds its result, and has reached the commit barrier. */
  PREPARED;

  private static final CollectiveFrameType[] ALL = values();

  /** Returns the type of a collective's frame, or null if its code is unknown. */
  public static @Nullable CollectiveFrameType of(Frame frame) {
    return frame.type() < ALL.length ? ALL[frame.type()] : null;
  }
}
