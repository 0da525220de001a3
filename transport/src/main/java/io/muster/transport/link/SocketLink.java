package io.muster.transport.link;

import io.muster.transport.Link;
import java.nio.channels.SocketChannel;

/**
 * A link with a socket that becomes ready when the link has news, so that a thread can sleep on it.
 */
public interface SocketLink extends Link {
  /** Returns the socket, in non-blocking mode. */
  SocketChannel socket();

  /** Returns the selection operations to sleep on. */
  int interest();

  /** Called after a sleep in which the socket became ready. */
  default void onReady() {}
}
