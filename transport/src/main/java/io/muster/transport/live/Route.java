package io.muster.transport.live;

import static java.util.Objects.requireNonNull;

import io.muster.transport.LinkMux;
import io.muster.transport.PeerAddress;
import io.muster.transport.host.HostIdentity;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.WireException;
import java.io.File;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * The link to one peer, from before it exists until after it is closed, and the sockets that it has
 * one after another. The end with the lower incarnation dials them, and numbers them.
 *
 * <p>Three kinds of thread meet here, under the route's monitor. The control thread dials and
 * accepts sockets, a handshake's thread opens the link, and whoever holds the engine's lock uses
 * it. The mux and the selection key belong to the last.
 *
 * <p>Invariant: the mux is given a link only once the peer has said that it has the other end.
 * Until then the link has carried no frame, and may be discarded. After that it is never replaced.
 */
final class Route {
  enum State {
    /** Neither end has needed the link yet. */
    UNUSED,
    /** The route needs a socket, and none is on its way. */
    WAITING,
    /** This rank is dialling a socket. */
    DIALLING,
    /** A handshake is running on a new socket. */
    OPENING,
    /** The handshake has succeeded, and the link has yet to be given the socket. */
    OPENED,
    /** The mux has the link, and the link has a socket if it needs one. */
    CONNECTED,
    /** No link can be had. */
    FAILED,
    /** The mux no longer uses the link. */
    RETIRED
  }

  /** Two ranks that each wait for room would otherwise wake each other without a pause. */
  static final long WAKE_UP_INTERVAL_NS = 2_000_000;

  final PeerAddress peer;
  final LinkMux mux = new LinkMux(this::request);

  /** The peer's {@code /proc/<pid>/status}, if it has this process's kernel and pid namespace. */
  final @Nullable File statusFile;

  private final Consumer<Route> needsSocket;
  private volatile State state = State.UNUSED;
  private long stateSinceNs;

  /** The number of the latest socket, as far as this end knows it. */
  private int serial;

  /** The attempts that have failed since the link was last connected. */
  private int failures;

  /** Why the last attempt has failed. */
  private @Nullable String failure;

  /** The socket of the latest handshake, until the link is given it. Closing it ends that. */
  private @Nullable ProvenSocket newSocket;

  private volatile @Nullable SocketLink link;

  /** Whether the mux has been given the link. */
  private boolean attached;

  /** The link's socket. */
  private @Nullable ProvenSocket socket;

  private @Nullable SelectionKey key;

  /** When the latest request to wake the peer is sent, or was. */
  private long wakeUpNs = System.nanoTime() - WAKE_UP_INTERVAL_NS;

  /** The bytes that the peer has last said that it has written. */
  private volatile long peersWrittenBytes;

  /** What that was at the last {@link #checkForStall}. */
  private long dueBytes;

  /** The first of the due bytes that was missing at that check, or -1. */
  private long firstMissing = -1;

  /**
   * Creates a route that calls {@code needsSocket}, on any thread, as it starts to wait for one.
   */
  Route(PeerAddress peer, PeerAddress self, Consumer<Route> needsSocket) {
    this.peer = peer;
    this.needsSocket = needsSocket;
    int pid = peer.machine() == self.machine() ? HostIdentity.pidOf(peer) : 0;
    statusFile = pid == 0 ? null : new File("/proc/" + pid + "/status");
  }

  State state() {
    return state;
  }

  synchronized int serial() {
    return serial;
  }

  synchronized int failures() {
    return failures;
  }

  private void moveTo(State next) {
    state = next;
    stateSinceNs = System.nanoTime();
    if (next == State.WAITING) {
      needsSocket.accept(this);
    }
  }

  /** Asks for the link, unless either end has done so before. */
  void request() {
    if (state == State.UNUSED) {
      onDialRequest(-1);
    }
  }

  /** Notes that the peer needs a later socket than the one with this number. */
  synchronized void onDialRequest(int brokenSerial) {
    if (state == State.UNUSED) {
      moveTo(State.WAITING);
    } else if (state == State.CONNECTED && brokenSerial >= serial) {
      retry("its connection broke");
    }
  }

  private void retry(String reason) {
    failure = reason;
    failures++;
    closeNewSocket();
    moveTo(State.WAITING);
  }

  private void closeNewSocket() {
    if (newSocket != null) {
      Sockets.close(newSocket);
      newSocket = null;
    }
  }

  // The control thread.

  /** Returns the number of a socket to dial, or zero if the route is not waiting for one. */
  synchronized int startDial() {
    if (state != State.WAITING) {
      return 0;
    }
    moveTo(State.DIALLING);
    return ++serial;
  }

  synchronized void onDialFailed(int dialled, String reason) {
    if (state == State.DIALLING && dialled == serial) {
      retry(reason);
    }
  }

  /** Takes a socket that this rank has dialled, or returns false if that attempt was given up. */
  synchronized boolean onDialled(int dialled, ProvenSocket next) {
    return state == State.DIALLING && dialled == serial && onAccepted(next);
  }

  /** Takes a socket in place of any other, or returns false if the route has ended. */
  synchronized boolean onAccepted(ProvenSocket next) {
    if (state == State.FAILED || state == State.RETIRED) {
      return false;
    }
    closeNewSocket();
    newSocket = next;
    moveTo(State.OPENING);
    return true;
  }

  /** Gives up a dial or a handshake that has taken longer than the limit that applies. */
  synchronized void expire(long nowNs, long firstLimitNs, long laterLimitNs) {
    if ((state == State.DIALLING || state == State.OPENING)
        && nowNs - stateSinceNs > (attached ? laterLimitNs : firstLimitNs)) {
      retry("the peer did not answer");
    }
  }

  long writtenBytes() {
    SocketLink open = link;
    return open == null ? 0 : open.writtenBytes();
  }

  void onPeerHasWritten(long bytes) {
    peersWrittenBytes = bytes;
  }

  // A handshake's thread. What it reports about a socket that has been replaced is ignored.

  boolean hasLink() {
    return link != null;
  }

  /** Notes the number that the peer has given the socket that it dialled. */
  synchronized void onSerial(int dialled) {
    serial = Math.max(serial, dialled);
  }

  /** Frees the link, if there is one, because the peer does not have the other end. */
  synchronized void discardLink() throws IOException {
    if (attached) {
      throw new IOException("the peer has closed its end");
    }
    closeLink();
  }

  private void closeLink() {
    SocketLink open = link;
    link = null;
    if (open != null) {
      open.close();
    }
  }

  /** Keeps a link whose other end may exist, even if this handshake fails. */
  synchronized void keepLink(SocketLink opened) {
    link = opened;
    if (state == State.RETIRED) {
      closeLink();
    }
  }

  synchronized void onOpened(ProvenSocket own) {
    if (own.equals(newSocket)) {
      moveTo(State.OPENED);
    }
  }

  synchronized void onHandshakeFailed(ProvenSocket own, String reason, boolean mayRetry) {
    if (own.equals(newSocket) && mayRetry) {
      retry(reason);
    } else if (own.equals(newSocket)) {
      failure = reason;
      closeNewSocket();
      moveTo(State.FAILED);
    }
  }

  // The holder of the engine's lock.

  /** Passes the result of the last attempt on to the mux and the link. */
  synchronized void update(Selector selector) {
    if (state == State.OPENED) {
      connect(requireNonNull(link), requireNonNull(newSocket), selector);
    } else if (state == State.FAILED) {
      mux.fail(failure);
    } else if (failure != null && !attached) {
      mux.onOpenFailed(failure);
    }
  }

  private void connect(SocketLink open, ProvenSocket next, Selector selector) {
    closeSocket();
    socket = next;
    newSocket = null;
    failures = 0;
    moveTo(State.CONNECTED);
    if (!attached) {
      attached = true;
      mux.attach(open);
    }
    try {
      if (open.connect(next.stream(), this::onBroken)) {
        key = next.channel().register(selector, 0, open);
      } else {
        closeSocket();
      }
    } catch (ClosedChannelException e) {
      onBroken();
    }
    mux.onConnected();
  }

  private synchronized void onBroken() {
    if (state == State.CONNECTED) {
      retry("its connection broke");
    }
  }

  /**
   * Replaces a connection that loses bytes without a word, as when a NAT table has forgotten it.
   * The sender may never notice, so the receiver does: what was written before the last call is
   * missing. It also tells the mux for how long even new connections have not brought those bytes.
   */
  void checkForStall(long sinceLastCheckNs) {
    if (!mux.isOpen()) {
      return;
    }
    SocketLink open = requireNonNull(link);
    try {
      if (open.isStalled(dueBytes)) {
        onBroken();
      }
    } catch (WireException e) {
      mux.fail(e.getMessage());
    }
    long missing = open.firstMissing(dueBytes);
    mux.setStalledNs(
        missing >= 0 && missing == firstMissing ? mux.stalledNs() + sinceLastCheckNs : 0);
    firstMissing = missing;
    dueBytes = peersWrittenBytes;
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

  /**
   * Returns after how long to ask the peer to wake, or -1 if such a request is still to be sent.
   */
  long planWakeUp(long nowNs) {
    if (wakeUpNs - nowNs > 0) {
      return -1;
    }
    long delayNs = Math.max(0, wakeUpNs + WAKE_UP_INTERVAL_NS - nowNs);
    wakeUpNs = nowNs + delayNs;
    return delayNs;
  }

  private void closeSocket() {
    if (socket != null) {
      Sockets.close(socket);
      socket = null;
    }
  }

  /** Ends the mux's use of the link. Unlike {@link #free}, this is quick. */
  synchronized void retire() {
    state = State.RETIRED;
    mux.detach();
    closeNewSocket();
    if (key != null) {
      key.cancel();
    }
  }

  /** Frees the link of a retired route. Any thread may call it. */
  synchronized void free() {
    assert state == State.RETIRED : "the mux may still use the link";
    closeSocket();
    closeLink();
  }
}
