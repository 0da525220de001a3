package io.muster.transport.live;

import io.muster.transport.PeerAddress;
import io.muster.transport.control.ControlPlane;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.LinkProvider;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Encoder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One rank's data links: a {@link Route} for each peer. A link is opened when either end first
 * needs it, and is given a new socket whenever the last one breaks.
 *
 * <p>Background threads only add routes and leave them in queues. {@link #poll} acts on those under
 * the engine's lock.
 */
final class LinkTable implements AutoCloseable {
  /** Unmapping and deleting files can wait until the survivors are running again. */
  private static final Duration CLEAN_UP_AFTER = Duration.ofMillis(200);

  /** The pause before a redial. It doubles with each failure, up to a second. */
  private static final Duration FIRST_PAUSE = Duration.ofMillis(2);

  private static final int MAX_DOUBLINGS = 9;

  /** How long a first handshake may take. It may have to start Aeron, and to test datagrams. */
  private static final long OPEN_LIMIT_NS = TimeUnit.SECONDS.toNanos(60);

  /** How long a handshake for a link that exists may take. */
  private static final long REDIAL_LIMIT_NS = TimeUnit.SECONDS.toNanos(3);

  private final EventLoop loop;
  private final ControlPlane control;
  private final LinkContext local;
  private final List<LinkProvider> providers;
  private final LinkOpener opener;
  private final Runnable onEvent;
  private final Map<Long, Route> routes = new ConcurrentHashMap<>();

  /** The routes that have or have had a link. A rank that goes to sleep visits only these. */
  private final List<Route> linked = new ArrayList<>();

  /** Routes that are no longer used, and whose links have yet to be freed. */
  private final Set<Route> retired = ConcurrentHashMap.newKeySet();

  /** The incarnations whose links were closed. None of them is ever linked again. */
  private final Set<Long> closedPeers = new HashSet<>();

  private boolean closed;

  /** Routes that have something for {@link Route#update}. */
  private final Queue<Route> changed = new ConcurrentLinkedQueue<>();

  /** If {@link #poll} is to look for stalled connections, the time between checks. Else zero. */
  private volatile long dueStallCheckNs;

  /** The heartbeat intervals so far. Only the control thread uses it. */
  private long intervals;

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
    opener = new LinkOpener(providers, local, this::onChanged);
  }

  /** Returns the route to a peer, which it adds if there is none. */
  Route route(PeerAddress peer) {
    return routes.computeIfAbsent(
        peer.incarnation(), _ -> new Route(peer, local.self(), this::onWaiting));
  }

  List<Route> linkedRoutes() {
    return linked;
  }

  private void onWaiting(Route route) {
    int failures = route.failures();
    Duration pause =
        failures == 0
            ? Duration.ZERO
            : FIRST_PAUSE.multipliedBy(1L << Math.min(failures - 1, MAX_DOUBLINGS));
    loop.schedule(pause, new Dial(route));
    if (failures > 0) {
      onChanged(route);
    }
  }

  /** It is no lambda, because linking one would delay the first recovery. */
  private final class Dial implements Runnable {
    private final Route route;

    Dial(Route route) {
      this.route = route;
    }

    @Override
    public void run() {
      dialIfWaiting(route);
    }
  }

  /**
   * A peer without a control connection has probably died, so it is not redialled until it has one.
   */
  private void dialIfWaiting(Route route) {
    if (route.state() != Route.State.WAITING
        || (route.failures() > 0 && !control.isConnected(route.peer.incarnation()))) {
      return;
    }
    if (peerDials(route)) {
      send(route, Encoder.of(ControlKind.DIAL_REQUEST).putInt(route.serial()));
      return;
    }
    int serial = route.startDial();
    if (serial != 0) {
      control.dialForData(
          route.peer,
          socket -> startHandshake(route.onDialled(serial, socket), route, socket),
          reason -> route.onDialFailed(serial, reason));
    }
  }

  private void startHandshake(boolean isWanted, Route route, ProvenSocket socket) {
    if (isWanted) {
      opener.start(route, socket, !peerDials(route));
    } else {
      Sockets.close(socket);
    }
  }

  private void onChanged(Route route) {
    changed.add(route);
    onEvent.run();
  }

  private boolean peerDials(Route route) {
    return route.peer.incarnation() < local.self().incarnation();
  }

  private void send(Route route, Encoder message) {
    control.send(route.peer.incarnation(), message);
  }

  /** Returns the route to a peer that has asked for a link, or null if it must not have one. */
  private synchronized @Nullable Route routeFor(PeerAddress peer) {
    return closed || closedPeers.contains(peer.incarnation()) ? null : route(peer);
  }

  void onConnected(PeerAddress peer) {
    Route route = routes.get(peer.incarnation());
    if (route != null) {
      dialIfWaiting(route);
    }
  }

  void onDialRequest(PeerAddress peer, int brokenSerial) {
    Route route = routeFor(peer);
    if (route != null) {
      route.onDialRequest(brokenSerial);
    }
  }

  void onDataSocket(PeerAddress peer, ProvenSocket socket) {
    Route route = routeFor(peer);
    if (route == null) {
      Sockets.close(socket);
    } else {
      startHandshake(route.onAccepted(socket), route, socket);
    }
  }

  void onPeerHasWritten(PeerAddress peer, long bytes) {
    Route route = routes.get(peer.incarnation());
    if (route != null) {
      route.onPeerHasWritten(bytes);
    }
  }

  /**
   * Repeats whatever may have been lost, once in each heartbeat interval. Returns whether some link
   * still needs a socket.
   */
  boolean onInterval(long nowNs, long intervalNs) {
    boolean checks = ++intervals % 2 == 0;
    boolean anyWaiting = false;
    for (Route route : routes.values()) {
      route.expire(nowNs, OPEN_LIMIT_NS, REDIAL_LIMIT_NS);
      anyWaiting |= route.state() == Route.State.WAITING;
      dialIfWaiting(route);
      if (route.state() == Route.State.OPENED) {
        onChanged(route);
      }
      if (checks && route.writtenBytes() > 0) {
        send(route, Encoder.of(ControlKind.WRITTEN).putLong(route.writtenBytes()));
      }
    }
    if (checks) {
      dueStallCheckNs = 2 * intervalNs;
    }
    return anyWaiting;
  }

  /** Gives new links to their muxes, and new sockets to their links. */
  void poll() {
    for (Route route; (route = changed.poll()) != null; ) {
      route.update(local.selector());
      if (route.mux.isOpen() && !linked.contains(route)) {
        linked.add(route);
      }
    }
    long sinceLastCheckNs = dueStallCheckNs;
    if (sinceLastCheckNs > 0) {
      dueStallCheckNs = 0;
      for (Route route : linked) {
        route.checkForStall(sinceLastCheckNs);
      }
    }
  }

  /** Tells every link that this rank is about to sleep, or has woken. */
  void setAsleep(boolean asleep) {
    for (LinkProvider provider : providers) {
      provider.setAsleep(asleep);
    }
    for (Route route : linked) {
      route.setAsleep(asleep);
      if (asleep && route.mux.takeBackPressure()) {
        // A peer with nothing to do does not watch its links, and so would never make room.
        wakeUp(route);
      }
    }
  }

  private void wakeUp(Route route) {
    long delayNs = route.planWakeUp(System.nanoTime());
    if (delayNs >= 0) {
      loop.schedule(Duration.ofNanos(delayNs), new WakeUp(route));
    }
  }

  /** It is no lambda, for the same reason as {@link Dial}. */
  private final class WakeUp implements Runnable {
    private final Route route;

    WakeUp(Route route) {
      this.route = route;
    }

    @Override
    public void run() {
      send(route, Encoder.of(ControlKind.WAKE_UP));
    }
  }

  /** Stops using the link to a peer now, and frees it a little later. */
  synchronized void retire(PeerAddress peer) {
    closedPeers.add(peer.incarnation());
    Route route = routes.remove(peer.incarnation());
    if (route != null) {
      linked.remove(route);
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
    synchronized (this) {
      closed = true;
    }
    for (Route route : routes.values()) {
      route.retire();
      retired.add(route);
    }
    opener.close();
    freeRetired();
    providers.forEach(LinkProvider::close);
    local.heap().close();
  }
}
