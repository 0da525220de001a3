package io.muster.transport.device;

import io.muster.transport.Frame;
import io.muster.transport.wire.WireException;
import org.jspecify.annotations.Nullable;

/**
 * What a frame of a transfer says. The ordinal is its code, in the frame's detail byte. The types
 * from {@link #ACCEPT} on are the receiver's answers.
 */
enum DeviceFrameType {
  /** Begins a transfer, with a shared staging ring's handle or with nothing. */
  OFFER,
  /** The next chunk is in the offered staging ring. */
  EXPORT,
  /** A part of the next chunk. */
  BYTES,
  /** The offered staging ring has held the chunks for as long as they were read. */
  CONFIRM,
  /** The receiver has mapped the offered staging ring. */
  ACCEPT,
  /** The receiver cannot map the offered staging ring. */
  REFUSE,
  /** The next chunk is in its place. */
  ACK;

  private static final DeviceFrameType[] ALL = values();

  static DeviceFrameType of(Frame frame) {
    if (frame.detail() >= ALL.length) {
      throw new WireException("unknown frame type " + frame.detail() + " in a transfer");
    }
    return ALL[frame.detail()];
  }

  /** Returns a frame to fill and commit, or null if there is no room yet. */
  @Nullable Frame claim(FrameSink sink, int length) {
    Frame frame = sink.claim(length);
    if (frame != null) {
      frame.detail(ordinal());
    }
    return frame;
  }

  /** Sends a frame of this type without a payload, or returns false if there is no room yet. */
  boolean send(FrameSink sink) {
    boolean claimed = claim(sink, 0) != null;
    if (claimed) {
      sink.lane().commit();
    }
    return claimed;
  }

  /** Throws unless a frame of this type is due. */
  void expect(boolean due) {
    if (!due) {
      throw new WireException(this + " out of turn in a transfer");
    }
  }
}
