package io.muster.transport.link;

import io.muster.transport.Link;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/** A link that can end a sleep on a selector when it has news. */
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

  /** Says whether news must end a sleep, unless the link's driver is told that. */
  default void setAsleep(boolean asleep) {}
}
