package io.muster.transport;

import io.muster.transport.wire.Encoder;

/** Sends control messages. They can be lost or reordered when a connection is replaced. */
public interface ControlSender {
  /** Returns how peers reach this rank. */
  PeerAddress self();

  /** Sends a message to the peer's node, if it is connected. */
  void send(long peer, Encoder message);
}
