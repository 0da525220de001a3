package io.muster.transport.live;

import io.muster.core.internal.Log;
import io.muster.core.internal.Threads;
import io.muster.transport.Addresses;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.PeerAddress;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.SetupExchange;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import io.muster.transport.link.tcp.TcpProvider;
import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Turns authenticated sockets into links, in the background: it chooses a transport for each peer,
 * and falls back on TCP. Each handshake has a thread, which ends with it.
 *
 * <p>A socket can break at any moment, so one end may have a link that the other failed to open.
 * Each handshake therefore starts with both ends saying whether they have one. If both do, the
 * socket is for that link. Otherwise they open a new link, and confirm that to each other.
 */
final class LinkOpener implements AutoCloseable {
  private final List<LinkProvider> providers;
  private final LinkContext local;
  private final Consumer<Route> onEnded;
  private final BackgroundFaults faults;

  /** The thread of each route's latest handshake. */
  private final Map<Route, Thread> handshakes = new HashMap<>();

  /** Whether the user has been told of a fallback, which is done only once. */
  private final AtomicBoolean warned = new AtomicBoolean();

  private boolean closed;

  /** Creates an opener that tells {@code onEnded}, on any thread, when a handshake has ended. */
  LinkOpener(List<LinkProvider> providers, LinkContext local, Consumer<Route> onEnded) {
    faults = local.faults();
    this.providers = providers;
    this.local = local;
    this.onEnded = onEnded;
  }

  /** Returns the first transport that both ranks can use, if there is one. */
  static @Nullable LinkProvider choose(
      List<LinkProvider> providers, PeerAddress self, PeerAddress peer) {
    for (LinkProvider provider : providers) {
      if (self.transports().containsKey(provider.name())
          && peer.transports().containsKey(provider.name())
          && provider.reaches(self, peer)) {
        return provider;
      }
    }
    return null;
  }

  /** Starts the handshake on a socket that the route has taken, once its last one has ended. */
  synchronized void start(Route route, ProvenSocket socket, boolean dialled) {
    if (closed) {
      return;
    }
    handshakes.values().removeIf(thread -> !thread.isAlive());
    Thread last = handshakes.get(route);
    try {
      Thread thread = Threads.daemon("link", () -> run(last, route, socket, dialled));
      thread.start();
      handshakes.put(route, thread);
    } catch (OutOfMemoryError e) {
      faults.onShortage(e);
      route.onHandshakeFailed(socket, e.toString(), true);
    }
  }

  private void run(@Nullable Thread last, Route route, ProvenSocket socket, boolean dialled) {
    faults.supervise(
        () -> {
          try {
            while (last != null && last.isAlive()) {
              Threads.join(last);
            }
            shakeHands(route, socket, dialled);
            route.onOpened(socket);
          } catch (IOException | RuntimeException e) {
            String reason = e.getMessage() != null ? e.getMessage() : e.toString();
            route.onHandshakeFailed(
                socket, reason, e instanceof SetupExchange.BrokenSocket || faults.onShortage(e));
          } catch (OutOfMemoryError e) {
            Sockets.close(socket); // If this is run again, it must not go on in mid-handshake.
            faults.onShortage(e);
            route.onHandshakeFailed(socket, e.toString(), true);
          }
          onEnded.accept(route);
        });
  }

  private void shakeHands(Route route, ProvenSocket socket, boolean dialled) throws IOException {
    boolean hasLink = route.hasLink();
    boolean peerHasLink;
    SetupExchange hello = new SetupExchange(socket, dialled ? 1 : 2, () -> {});
    if (dialled) {
      // The peer speaks first, which shows that its event loop has let go of the socket.
      peerHasLink = hello.receive() != 0;
      hello.send(hasLink ? 1 : 0);
      hello.send(route.serial());
    } else {
      hello.send(hasLink ? 1 : 0);
      peerHasLink = hello.receive() != 0;
      route.onSerial(hello.receive());
    }
    if (!hasLink || !peerHasLink) {
      route.discardLink();
      route.keepLink(open(route.peer, socket));
      SetupExchange confirmation = new SetupExchange(socket, 1, () -> {});
      confirmation.send(1);
      confirmation.receive();
      if (Log.isDebugEnabled()) {
        Log.debug(
            "Opened a link to "
                + Sockets.format(Addresses.literal(route.peer.ip()), route.peer.port())
                + ".");
      }
    }
  }

  private SocketLink open(PeerAddress peer, ProvenSocket socket) throws IOException {
    LinkProvider provider = choose(providers, local.self(), peer);
    String reason = null;
    try {
      if (provider != null) {
        return provider.open(local, peer, socket);
      }
    } catch (LinkProvider.Unavailable e) {
      reason = e.getMessage();
    }
    String warning = providers.getFirst().onFallback(local.self(), peer, reason);
    if (warning != null && !warned.getAndSet(true)) {
      Log.warn(warning);
    }
    return new TcpProvider().open(local, peer, socket);
  }

  /** Waits for the threads. Their routes must have been retired, which ends the handshakes. */
  @Override
  public void close() {
    synchronized (this) {
      closed = true;
    }
    local.budget().complete(new ShmBudget(0, 1, 1)); // Ends the handshakes that wait for a budget.
    handshakes.values().forEach(Threads::join);
  }
}
