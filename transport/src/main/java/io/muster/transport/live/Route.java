package io.muster.transport.live;

import io.muster.transport.LinkMux;
import io.muster.transport.PeerAddress;
import io.muster.transport.host.HostIdentity;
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
 * The link to one peer, from before it exists until after it is closed.
 *
 * <p>The state only moves forward, so a route has at most one handshake. The handshake's thread
 * leaves its result here under the route's monitor. The mux and the selection key belong to whoever
 * holds the engine's lock.
 */
final class Route {
  enum State {
    /** Neither end has needed the link yet. */
    UNUSED,
    /** This rank has asked for the link, and no handshake has begun. */
    REQUESTED,
    /** The handshake has begun, and the mux has yet to learn its result. */
    OPENING,
    /** The mux has been given the link, or the reason why there is none. */
    ADOPTED,
    /** The mux no longer uses the link. */
    RETIRED
  }

  final PeerAddress peer;
  final LinkMux mux = new LinkMux(this::request);

  /** The peer's {@code /proc/<pid>/status}, if it has this process's kernel and pid namespace. */
  final @Nullable File statusFile;

  private final Consumer<Route> requestLink;
  private volatile State state = State.UNUSED;
  private @Nullable SelectionKey key;

  /** The handshake's socket. Closing it ends the handshake. */
  private @Nullable SocketChannel socket;

  /** The result of a handshake that succeeded. */
  private @Nullable SocketLink link;

  /** Why the handshake failed. */
  private @Nullable String failure;

  Route(PeerAddress peer, PeerAddress self, Consumer<Route> requestLink) {
    this.peer = peer;
    this.requestLink = requestLink;
    int pid = peer.machine() == self.machine() ? HostIdentity.pidOf(peer) : 0;
    statusFile = pid == 0 ? null : new File("/proc/" + pid + "/status");
  }

  State state() {
    return state;
  }

  /** Moves on to a state and returns true, unless the route has already reached or passed it. */
  synchronized boolean advanceTo(State next) {
    boolean isAhead = next.compareTo(state) > 0;
    state = isAhead ? next : state;
    return isAhead;
  }

  /** Asks for the link, unless either end has done so before. */
  void request() {
    if (state == State.UNUSED && advanceTo(State.REQUESTED)) {
      requestLink.accept(this);
    }
  }

  /** Notes the handshake's socket, or returns false if it comes too late. */
  synchronized boolean onSocket(SocketChannel handshake) {
    socket = handshake;
    return state != State.RETIRED;
  }

  synchronized void onOpened(SocketLink opened) {
    if (state == State.RETIRED) {
      opened.close();
    } else {
      link = opened;
    }
  }

  synchronized void onFailed(String reason) {
    failure = reason;
  }

  /** Passes the result of the handshake on to the mux. */
  synchronized void adopt(Selector selector) {
    if (!advanceTo(State.ADOPTED)) {
      return;
    }
    if (link == null) {
      mux.fail(failure);
      return;
    }
    try {
      SocketChannel own = link.socket();
      key = own == null ? null : own.register(selector, 0, link);
      mux.attach(link);
    } catch (ClosedChannelException e) {
      mux.fail("its socket was closed");
    }
  }

  /** Tells the peer and the selector that this rank is about to sleep, or the peer that it woke. */
  void setAsleep(boolean asleep) {
    if (key != null && key.isValid() && key.attachment() instanceof SocketLink open) {
      open.setAsleep(asleep);
      if (asleep) {
        key.interestOps(mux.isOpen() ? open.interest() : 0);
      }
    }
  }

  /** Ends the mux's use of the link. Unlike {@link #free}, this is quick. */
  synchronized void retire() {
    state = State.RETIRED;
    mux.detach();
    if (key != null) {
      key.cancel();
    }
  }

  /** Frees the link of a retired route. Any thread may call it. */
  synchronized void free() {
    assert state == State.RETIRED : "the mux may still use the link";
    SocketLink open = link;
    link = null;
    if (open != null) {
      open.close();
    } else if (socket != null) {
      Sockets.close(socket);
    }
  }
}
