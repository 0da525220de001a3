package io.muster.transport;

import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import org.jspecify.annotations.Nullable;

/**
 * All that a rank's protocols can see of the world. A simulation supplies its own. No method
 * blocks.
 */
public interface Network {
  /** Something that happened on a control connection. */
  sealed interface Event {
    /** Returns the incarnation at the other end. */
    long peer();
  }

  /** The peer sent a control message. */
  record Received(long peer, Decoder message) implements Event {}

  /** The control connection has ended. */
  record Disconnected(long peer) implements Event {}

  /** Returns the port to another process. */
  Port port(Contact peer);

  /** Starts to open the link to a peer now, rather than when it is first needed. */
  void openLink(Contact peer);

  /** Returns whether a link to the peer is being opened, and so may yet bring frames. */
  boolean isOpening(Contact peer);

  /** Sends a control message, unless the peer is disconnected. */
  void send(Contact peer, Encoder message);

  /** Returns the next event, or null. */
  @Nullable Event poll();

  /** Closes the link and the control connection to a peer, for good. */
  void drop(Contact peer);
}
