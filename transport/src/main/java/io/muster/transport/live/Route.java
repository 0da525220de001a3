package io.muster.transport.live;

import io.muster.transport.LinkMux;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.SharedMemory;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import java.io.File;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The way to one peer, from before its link exists until after it is closed. A handshake thread
 * hands the link over here; all else belongs to whoever holds the engine's lock.
 */
final class Route {
  final PeerAddress peer;
  final LinkMux mux;
  final @Nullable File statusFile;

  private volatile boolean requested;
  private boolean adopted;
  private @Nullable SelectionKey key;

  // Shared with the handshake thread.
  private @Nullable SocketChannel socket;
  private @Nullable SocketLink link;
  private @Nullable String failure;
  private boolean begun;
  private boolean closed;

  Route(PeerAddress peer, PeerAddress self, Consumer<Route> requestLink) {
    statusFile = SharedMemory.statusFileOf(peer, self);
    this.peer = peer;
    mux = new LinkMux(() -> request(requestLink));
  }

  /** Runs {@code requestLink} unless a link was asked for before. */
  void request(Consumer<Route> requestLink) {
    if (!requested) {
      requested = true;
      requestLink.accept(this);
    }
  }

  /** Returns whether a link was asked for, and no handshake has begun. */
  synchronized boolean awaitsDial() {
    return requested && !begun && !closed;
  }

  /** Begins the route's one handshake, or returns false if it has had one. */
  synchronized boolean begin() {
    boolean first = !closed && !begun;
    begun = true;
    return first;
  }

  /** Notes the handshake's socket, or returns false if it comes too late. */
  synchronized boolean hold(SocketChannel handshake) {
    socket = handshake;
    return !closed;
  }

  synchronized void opened(SocketLink opened) {
    if (closed) {
      opened.close();
    } else {
      link = opened;
    }
  }

  synchronized void failed(String reason) {
    failure = reason;
  }

  synchronized boolean isOpening() {
    return begun && !adopted && mux.fault() == null && !closed;
  }

  /** Passes the end of the handshake on to the mux. */
  synchronized void adopt(Selector selector) {
    if (failure != null) {
      mux.fail(failure);
    } else if (link != null && !adopted && !closed) {
      try {
        SocketChannel own = link.socket();
        key = own == null ? null : own.register(selector, 0, link);
        adopted = true;
        mux.attach(link);
      } catch (ClosedChannelException e) {
        mux.fail("its socket was closed");
      }
    }
  }

  /** Tells the peer and the selector that this rank is about to sleep, or the peer that it woke. */
  void setAsleep(boolean asleep) {
    if (key != null && key.isValid()) {
      SocketLink open = (SocketLink) key.attachment();
      open.setAsleep(asleep);
      if (asleep) {
        key.interestOps(mux.isOpen() ? open.interest() : 0);
      }
    }
  }

  /** Ends the mux's use of the link, which is quick. */
  synchronized void retire() {
    closed = true;
    requested = true;
    mux.detach();
    if (key != null) {
      key.cancel();
    }
  }

  /** Frees the link of a retired route, from any thread. */
  synchronized void free() {
    SocketLink open = link;
    link = null;
    if (open != null) {
      open.close();
    } else if (socket != null) {
      Sockets.close(socket);
    }
  }
}
