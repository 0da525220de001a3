package io.muster.transport.live;

import io.muster.transport.PeerAddress;
import io.muster.transport.control.ControlPlane;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.SessionKeys;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * One rank's data links: a {@link Route} for each peer. A link is opened when either end first
 * needs it, and the end with the lower incarnation dials.
 *
 * <p>Background threads only add routes and leave them in queues. {@link #poll} acts on those under
 * the engine's lock.
 */
final class LinkTable implements AutoCloseable {
  /** Unmapping and deleting files can wait until the survivors are running again. */
  private static final Duration CLEAN_UP_AFTER = Duration.ofMillis(200);

  private final EventLoop loop;
  private final ControlPlane control;
  private final LinkContext local;
  private final List<LinkProvider> providers;
  private final LinkOpener opener;
  private final Runnable onEvent;
  private final Map<Long, Route> routes = new ConcurrentHashMap<>();

  /** Routes that are no longer used, and whose links have yet to be freed. */
  private final Set<Route> retired = ConcurrentHashMap.newKeySet();

  /** Routes whose peers have asked this rank to dial. */
  private final Queue<Route> dialRequests = new ConcurrentLinkedQueue<>();

  /** Routes that are ready to {@link Route#adopt}. */
  private final Queue<Route> handshakesEnded = new ConcurrentLinkedQueue<>();

  /** Created now, because linking a lambda would delay the first recovery. */
  private final Runnable cleanUp = this::freeRetired;

  /** Creates a table that runs {@code onEvent}, on any thread, when a handshake has ended. */
  LinkTable(
      EventLoop loop,
      ControlPlane control,
      LinkPolicy policy,
      LinkContext local,
      Runnable onEvent) {
    this.loop = loop;
    this.control = control;
    this.local = local;
    this.onEvent = onEvent;
    providers = policy.newProviders();
    opener = new LinkOpener(providers, local, this::onHandshakeEnded);
  }

  /** Returns the route to a peer, which it adds if there is none. */
  Route route(PeerAddress peer) {
    return routes.computeIfAbsent(
        peer.incarnation(), _ -> new Route(peer, local.self(), this::requestLink));
  }

  Collection<Route> routes() {
    return routes.values();
  }

  private void requestLink(Route route) {
    if (peerDials(route)) {
      send(route, ControlKind.DIAL_REQUEST);
    } else if (route.advanceTo(Route.State.OPENING)) {
      control.dialForData(
          route.peer,
          (socket, keys) -> opener.start(route, socket, keys, true),
          reason -> {
            route.onFailed(reason);
            onHandshakeEnded(route);
          });
    }
  }

  private void onHandshakeEnded(Route route) {
    handshakesEnded.add(route);
    onEvent.run();
  }

  private boolean peerDials(Route route) {
    return route.peer.incarnation() < local.self().incarnation();
  }

  private void send(Route route, ControlKind kind) {
    control.send(route.peer.incarnation(), Encoder.of(kind));
  }

  /** Repeats a dial request, which was lost if the peer had no control connection. */
  void onConnected(PeerAddress peer) {
    Route route = routes.get(peer.incarnation());
    if (route != null && route.state() == Route.State.REQUESTED && peerDials(route)) {
      send(route, ControlKind.DIAL_REQUEST);
    }
  }

  void onDialRequest(PeerAddress peer) {
    dialRequests.add(route(peer));
  }

  void onDataSocket(PeerAddress peer, SocketChannel socket, SessionKeys session) {
    Route route = route(peer);
    if (route.advanceTo(Route.State.OPENING)) {
      opener.start(route, socket, session, false);
    } else {
      Sockets.close(socket);
    }
  }

  /** Dials the links that peers have asked for, and gives finished ones to their muxes. */
  void poll() {
    for (Route route; (route = dialRequests.poll()) != null; ) {
      route.request();
    }
    for (Route route; (route = handshakesEnded.poll()) != null; ) {
      route.adopt(local.selector());
    }
  }

  /** Tells every link that this rank is about to sleep, or has woken. */
  void setAsleep(boolean asleep) {
    for (LinkProvider provider : providers) {
      provider.setAsleep(asleep);
    }
    for (Route route : routes.values()) {
      route.setAsleep(asleep);
      if (asleep && route.mux.takeBackPressure()) {
        // A peer with nothing to do does not watch its links, and so would never make room.
        send(route, ControlKind.WAKE_UP);
      }
    }
  }

  /** Stops using the link to a peer now, and frees it a little later. */
  void retire(PeerAddress peer) {
    Route route = routes.remove(peer.incarnation());
    if (route != null) {
      route.retire();
      retired.add(route);
      loop.schedule(CLEAN_UP_AFTER, cleanUp);
    }
  }

  private void freeRetired() {
    for (Route route : List.copyOf(retired)) {
      route.free();
      retired.remove(route);
    }
    ShmDirectory.sweep();
  }

  @Override
  public void close() {
    opener.close();
    for (Route route : routes.values()) {
      route.retire();
      retired.add(route);
    }
    freeRetired();
    providers.forEach(LinkProvider::close);
  }
}
