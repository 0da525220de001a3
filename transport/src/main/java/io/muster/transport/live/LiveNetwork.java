package io.muster.transport.live;

import static java.util.Objects.requireNonNull;

import io.muster.transport.LinkMux;
import io.muster.transport.ListenAddress;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.Poller;
import io.muster.transport.PortRange;
import io.muster.transport.control.ControlPlane;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.LinkFactory;
import io.muster.transport.link.LinkPolicy;
import io.muster.transport.link.SharedMemory;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.link.SocketLink;
import io.muster.transport.link.Sockets;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.SessionKeys;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One rank's control plane and data links. Background threads leave their news in queues and run
 * {@code onEvent}; everything else happens under the engine's lock, except {@link #sleep} and
 * {@link #wake}.
 */
public final class LiveNetwork implements Network, Poller {
  /** The first byte of a control message, which says whom it is for. */
  private enum Kind {
    /** For the node. */
    MESSAGE,
    /** For the watcher. */
    HEARTBEAT,
    /** "I need a link, and it is for you to dial." */
    DIAL_REQUEST,
    /** "My link to you is full." Being woken by it is the whole point. */
    WAKE_UP
  }

  /** Unmapping and deleting files can wait until the survivors are running again. */
  private static final Duration CLEAN_UP_AFTER = Duration.ofMillis(200);

  private final EventLoop loop;
  private final PeerAddress self;
  private final long freeSharedBytes;
  private final ControlPlane control;
  private final LinkFactory factory;
  private final LinkOpener opener;
  private final Selector selector;
  private final Map<Long, Route> routes = new ConcurrentHashMap<>();
  private final Set<Route> retired = ConcurrentHashMap.newKeySet();
  private final Queue<Route> dialRequests = new ConcurrentLinkedQueue<>();
  private final Queue<Received> messages = new ConcurrentLinkedQueue<>();
  private final Queue<Route> handshakesEnded = new ConcurrentLinkedQueue<>();
  private final KillProbe probe = new KillProbe();
  private final Runnable cleanUp = this::freeRetired;
  private volatile Runnable onEvent = () -> {};
  private volatile @Nullable Watcher watcher;

  /** Listens on a free port. */
  public LiveNetwork(
      EventLoop loop, ListenAddress listenAddress, PortRange ports, LinkPolicy policy)
      throws IOException {
    this.loop = loop;
    long incarnation = new SecureRandom().nextLong();
    long machine = SharedMemory.machineId(listenAddress.ip());
    SharedMemory.sweep();
    freeSharedBytes = SharedMemory.freeBytes();
    control = new ControlPlane(loop, listenAddress, ports, this::self, new ControlListener());
    selector = Selector.open();
    self =
        new PeerAddress(
            incarnation,
            listenAddress.ip(),
            control.port(),
            machine,
            SharedMemory.hostId(machine),
            policy.medium(),
            SharedMemory.folderName(incarnation));
    factory = new LinkFactory(self, listenAddress, ports, policy, selector);
    opener = new LinkOpener(control, factory, this::onHandshakeEnded);
  }

  @Override
  public PeerAddress self() {
    return self;
  }

  /** Returns the means to sleep on this network, and to close it. */
  public Poller poller() {
    return this;
  }

  @Override
  public void onEvent(Runnable listener) {
    onEvent = listener;
  }

  /**
   * Takes this rank's share of the memory that it shares with others in the group. The first call
   * counts.
   */
  public void shareMemoryAmong(List<PeerAddress> group) {
    long others =
        group.stream().filter(peer -> !peer.equals(self) && peer.host() == self.host()).count();
    factory.budget(new ShmBudget(freeSharedBytes, (int) others + 1));
  }

  @Override
  public void watch(Watcher watcher) {
    this.watcher = watcher;
    tickLater(watcher);
  }

  private void tickLater(Watcher watcher) {
    loop.schedule(
        Duration.ofNanos(watcher.intervalNs()),
        () -> {
          tickLater(watcher);
          watcher.tick(System.nanoTime());
        });
  }

  @Override
  public void connect(PeerAddress peer) {
    control.connect(peer);
  }

  @Override
  public void sendHeartbeat(long peer, Encoder heartbeat) {
    control.send(peer, Encoder.of(Kind.HEARTBEAT).append(heartbeat));
  }

  @Override
  public void signal() {
    onEvent.run();
  }

  @Override
  public LinkMux mux(PeerAddress peer) {
    return route(peer).mux;
  }

  @Override
  public void openLink(PeerAddress peer) {
    route(peer).request(this::requestLink);
  }

  @Override
  public boolean isOpening(PeerAddress peer) {
    return route(peer).isOpening();
  }

  private Route route(PeerAddress peer) {
    return routes.computeIfAbsent(
        peer.incarnation(), _ -> new Route(peer, self, this::requestLink));
  }

  private void requestLink(Route route) {
    if (self.incarnation() > route.peer.incarnation()) {
      control.send(route.peer.incarnation(), Encoder.of(Kind.DIAL_REQUEST));
    } else {
      opener.dial(route);
    }
  }

  private void onHandshakeEnded(Route route) {
    handshakesEnded.add(route);
    onEvent.run();
  }

  @Override
  public void send(long peer, Encoder message) {
    control.send(peer, Encoder.of(Kind.MESSAGE).append(message));
  }

  @Override
  public @Nullable Received poll() {
    for (Route route; (route = dialRequests.poll()) != null; ) {
      route.request(this::requestLink);
    }
    for (Route route; (route = handshakesEnded.poll()) != null; ) {
      route.adopt(selector);
    }
    return messages.poll();
  }

  @Override
  public void closeLink(PeerAddress peer) {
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
    SharedMemory.sweep();
  }

  /**
   * Asks peers to wake this rank. The caller must look for work once more before it sleeps.
   *
   * @param firstOfWait whether something has happened since the last sleep
   * @return the longest that it should sleep
   */
  @Override
  public long prepareToSleep(boolean firstOfWait) {
    long nowNs = System.nanoTime();
    if (firstOfWait) {
      probe.restart(nowNs);
    }
    boolean probing = probe.tryProbe(nowNs);
    factory.setAsleep(true);
    for (Route route : routes.values()) {
      route.setAsleep(true);
      if (route.mux.takeBackPressure()) {
        // A rank with nothing to do does not watch its links.
        control.send(route.peer.incarnation(), Encoder.of(Kind.WAKE_UP));
      }
      if (probing && route.statusFile != null && probe.isKilled(route.statusFile)) {
        requireNonNull(watcher).onRefused(route.peer.incarnation(), nowNs);
        probe.pause(nowNs);
      }
    }
    return probe.untilDueNs(nowNs);
  }

  /** Sleeps until a link has news, {@link #wake} is called or time is up. One thread at a time. */
  @Override
  public void sleep(long durationNs) {
    try {
      selector.select(Math.max(1, TimeUnit.NANOSECONDS.toMillis(durationNs)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Ends what {@link #prepareToSleep} began. */
  @Override
  public void afterSleep() {
    factory.setAsleep(false);
    for (Route route : routes.values()) {
      route.setAsleep(false);
    }
    for (SelectionKey key : selector.selectedKeys()) {
      if (key.isValid() && key.attachment() instanceof SocketLink link) {
        link.onReady();
      }
    }
    selector.selectedKeys().clear();
  }

  /** Ends the current {@link #sleep}, or the next. From any thread. */
  @Override
  public void wake() {
    selector.wakeup();
  }

  /** Closes the links. Control connections end with their event loop. */
  @Override
  public void close() {
    opener.close();
    routes.values().forEach(Route::retire);
    routes.values().forEach(Route::free);
    retired.forEach(Route::free);
    factory.close();
    Sockets.close(selector);
    SharedMemory.sweep();
  }

  private final class ControlListener implements ControlPlane.Listener {
    @Override
    public void onConnected(PeerAddress peer) {
      requireNonNull(watcher).onConnected(peer.incarnation(), System.nanoTime());
      Route route = routes.get(peer.incarnation());
      if (route != null && route.awaitsDial() && self.incarnation() > peer.incarnation()) {
        control.send(
            peer.incarnation(),
            Encoder.of(Kind.DIAL_REQUEST)); // The first had no connection to go on.
      }
    }

    @Override
    public void onMessage(PeerAddress peer, Decoder message) {
      switch (message.getEnum(Kind.class)) {
        case HEARTBEAT -> {
          requireNonNull(watcher).onHeartbeat(peer.incarnation(), message, System.nanoTime());
          return;
        }
        case MESSAGE -> messages.add(new Received(peer.incarnation(), message));
        case DIAL_REQUEST -> dialRequests.add(route(peer));
        case WAKE_UP -> {}
      }
      signal();
    }

    @Override
    public void onDisconnected(long peer, boolean refused) {
      if (refused) {
        requireNonNull(watcher).onRefused(peer, System.nanoTime());
      } else {
        requireNonNull(watcher).onDisconnected(peer, System.nanoTime());
      }
    }

    @Override
    public void onDataSocket(PeerAddress peer, SocketChannel socket, SessionKeys session) {
      opener.answer(route(peer), socket, session);
    }
  }
}
