package io.muster.transport.chunk;

import io.muster.transport.Frame;
import io.muster.transport.Lane;
import org.jspecify.annotations.Nullable;

/** Where the frames of a transfer go. */
public interface FrameSink {
  /** Returns the lane to the peer. */
  Lane lane();

  /** Returns a frame of the transfer's operation, to be committed, or null if there is no room. */
  @Nullable Frame claim(int length);
}
