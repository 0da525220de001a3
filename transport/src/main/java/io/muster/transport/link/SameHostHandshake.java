package io.muster.transport.link;

import io.muster.transport.PeerAddress;
import java.io.IOException;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/**
 * One end's attempt at a {@link SameHostLink}. Both ends run the same two exchanges at once: "here
 * is what I write to, if I have it", then "I could attach to yours". It takes four times yes.
 */
abstract class SameHostHandshake implements AutoCloseable {
  /** Two numbers that the peer needs in order to attach. The first is not zero. */
  record Offer(int first, int second) {
    static final Offer NONE = new Offer(0, 0);
  }

  final SocketChannel socket;
  final PeerAddress peer;
  final SetupExchange exchange;
  private String whyUnavailable = "a peer could not use shared memory; its log says why";

  SameHostHandshake(SocketChannel socket, PeerAddress peer) {
    this.socket = socket;
    this.peer = peer;
    exchange = new SetupExchange(socket, 3, this::servePeer);
  }

  /** Makes what this end writes to, or throws the obstacle. */
  abstract Offer offer() throws IOException;

  /** Attaches to what the peer writes to, or throws the obstacle. */
  abstract void attach(Offer theirs) throws IOException;

  /** Hands both over to a link. */
  abstract SameHostLink link();

  /** Is run while this end waits. */
  void servePeer() {}

  /** Returns the link, or null if either end met an {@link #whyUnavailable}. */
  final @Nullable SameHostLink run() throws IOException {
    Offer own = Offer.NONE;
    try {
      own = offer();
    } catch (IOException e) {
      whyUnavailable = String.valueOf(e.getMessage());
    }
    exchange.send(own.first);
    exchange.send(own.second);
    Offer theirs = new Offer(exchange.receive(), exchange.receive());
    boolean attached = own.first != 0 && theirs.first != 0 && tryToAttach(theirs);
    exchange.send(attached ? 1 : 0);
    return exchange.receive() != 0 && attached ? link() : null;
  }

  private boolean tryToAttach(Offer theirs) {
    try {
      attach(theirs);
      return true;
    } catch (IOException e) {
      whyUnavailable = "a peer's memory could not be mapped (" + e.getMessage() + ")";
      return false;
    }
  }

  final String whyUnavailable() {
    return whyUnavailable;
  }

  /** Frees whatever did not become part of a link. */
  @Override
  public abstract void close();
}
