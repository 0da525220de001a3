package io.muster.transport.chunk;

import io.muster.transport.Frame;
import io.muster.transport.wire.WireException;
import org.jspecify.annotations.Nullable;

/** What a frame of a transfer says. The ordinal is its code, in the frame's detail byte. */
enum ChunkFrameType {
  /** The next bytes. An empty transfer is one such frame. */
  BYTES,
  /** The key of the next chunk. */
  REFERENCE,
  /** The references have held their bytes for as long as they were read. */
  CONFIRM,
  /** From the receiver: this many bytes are in their place. */
  ACK,
  /**
   * From the receiver: this many bytes are in their place, and the rest must not come by reference.
   */
  REFUSE;

  private static final ChunkFrameType[] ALL = values();

  static ChunkFrameType of(Frame frame) {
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

  /**
   * Sends a frame that holds a position in the transfer, or returns false if there is no room yet.
   */
  boolean send(FrameSink sink, long position) {
    Frame frame = claim(sink, Long.BYTES);
    if (frame != null) {
      frame.number(position);
      sink.lane().commit();
      sink.lane().countSent(-Long.BYTES);
    }
    return frame != null;
  }

  /** Reads a frame that {@link #send} has written. */
  static long positionIn(Frame frame, FrameSink sink) {
    sink.lane().countReceived(-Long.BYTES);
    return frame.number();
  }

  /** Throws unless a frame of this type is due. */
  void expect(boolean due) {
    if (!due) {
      throw new WireException(this + " out of turn in a transfer");
    }
  }
}
