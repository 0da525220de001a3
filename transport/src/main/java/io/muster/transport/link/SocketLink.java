package io.muster.transport.link;

import io.muster.transport.Link;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/** A link that can wake a rank which sleeps on a selector, when a frame or room arrives. */
public interface SocketLink extends Link {
  /** Returns the socket to sleep on, in non-blocking mode, unless the link's driver has one. */
  default @Nullable SocketChannel socket() {
    return null;
  }

  /** Returns the selection operations to sleep on. */
  default int interest() {
    return 0;
  }

  /** Called after a sleep in which the socket became ready. */
  default void onReady() {}

  /** Says whether the rank sleeps, so that the peer knows when to wake it. */
  default void setAsleep(boolean asleep) {}
}
