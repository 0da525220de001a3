package io.muster.transport.parcel;

import io.muster.transport.Frame;
import io.muster.transport.wire.WireException;
import org.jspecify.annotations.Nullable;

/** What a frame of a shipment says. The ordinal is its code on the wire. */
enum DeviceFrameType {
  /** Begins a shipment, with a shared tray's handle or with nothing. */
  OFFER,
  /** The next parcel is in the offered tray. */
  LOAN,
  /** A piece of the next parcel. */
  BYTES,
  /** The offered tray has held the parcels for as long as they were read. */
  SEAL,
  /** The receiver has mapped the offered tray. */
  ACCEPT,
  /** The receiver cannot. */
  REFUSE,
  /** A parcel is in its place. */
  ACK;

  private static final DeviceFrameType[] ALL = values();

  static DeviceFrameType of(Frame frame) {
    if (frame.detail() >= ALL.length) {
      throw new WireException("unknown word " + frame.detail() + " in a shipment");
    }
    return ALL[frame.detail()];
  }

  /** Returns a frame to fill and commit, or null if there is no room yet. */
  @Nullable Frame claim(FrameSink channel, int length) {
    Frame frame = channel.claim(length);
    if (frame != null) {
      frame.detail(ordinal());
    }
    return frame;
  }

  /** Sends it without a payload, or returns false if there is no room yet. */
  boolean say(FrameSink channel) {
    boolean claimed = claim(channel, 0) != null;
    if (claimed) {
      channel.lane().commit();
    }
    return claimed;
  }

  /** Throws unless the peer was entitled to say this. */
  void expect(boolean due) {
    if (!due) {
      throw new WireException(this + " out of turn in a shipment");
    }
  }
}
