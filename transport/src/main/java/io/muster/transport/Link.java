package io.muster.transport;

import io.muster.transport.wire.WireException;

/**
 * Frames to and from one peer, in order and without loss. They are written and read in place: a
 * sender claims room, fills it and commits it, and a receiver peeks at a frame, reads it and
 * releases it. A claim that is not committed is abandoned by the next.
 *
 * <p>No method blocks, and one thread calls them at a time. Any may throw {@link WireException}.
 */
public interface Link extends AutoCloseable {
  /** Points {@code frame} at room for a payload, or returns false if the link is full. */
  boolean claim(int payloadBytes, Frame frame);

  /** Sends the claimed frame, at the latest with the next {@link #flush}. */
  void commit();

  /** Points {@code frame} at the next frame, or returns false if none has arrived. */
  boolean peek(Frame frame);

  /** Frees the peeked frame's room. */
  void release();

  /** Lets the peer see what was committed and released. Returns false if some of it must wait. */
  boolean flush();

  /** Returns whether the link is through this host's memory. */
  default boolean sharesHost() {
    return false;
  }

  /** Returns one of the ways in which this link's ends read each other's memory. */
  default RemoteMemory remoteMemory(RemoteMemory.Kind kind) {
    return RemoteMemory.NONE;
  }

  /** Returns whether frames take so long to cross that many must be on their way at once. */
  default boolean isHighLatency() {
    return false;
  }

  /** Returns whether no frames can pass until the link has a new connection. */
  default boolean isDisconnected() {
    return false;
  }

  /** Returns the name of the transport, as users know it. */
  default String transport() {
    return "memory";
  }

  /** Returns whether frames of a peer that has gone may still be on their way to {@link #peek}. */
  default boolean hasFramesInFlight() {
    return false;
  }

  @Override
  default void close() {}
}
