package io.muster.transport.link;

import io.muster.transport.Link;
import java.nio.channels.ByteChannel;

/**
 * A link that was agreed on a socket, and that can wake a rank which sleeps on a selector. The link
 * outlives its socket: if that breaks, the link is given another, and loses no frame.
 */
public interface SocketLink extends Link {
  /**
   * Gives the link its first socket, or one in place of the last. The caller closes them.
   *
   * @param socket in non-blocking mode
   * @param onBroken is run, perhaps repeatedly, when the link finds that this socket has broken
   * @return whether the link has any use for a socket
   */
  default boolean connect(ByteChannel socket, Runnable onBroken) {
    return false;
  }

  /** Returns the socket's selection operations to sleep on. */
  default int interest() {
    return 0;
  }

  /** Called after a sleep in which the socket became ready. */
  default void onReady() {}

  /** Says whether the rank sleeps, so that the peer knows when to wake it. */
  default void setAsleep(boolean asleep) {}

  /**
   * Returns how far it has ever written its stream to a socket, or tried to while that was full.
   * Any thread may call it.
   */
  default long writtenBytes() {
    return 0;
  }

  /**
   * Returns whether the link lacks some of the peer's {@link #writtenBytes}, has room for them, and
   * yet has read nothing since this was last asked. It is then given a new socket.
   */
  default boolean isStalled(long peersWrittenBytes) {
    return false;
  }

  /** Returns the first of those bytes that the link lacks and has room for, or -1 if none. */
  default long firstMissing(long peersWrittenBytes) {
    return -1;
  }
}
