package io.muster.transport.live;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.memory.SharedHeap;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.LinkMux;
import io.muster.transport.ListenAddress;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.Poller;
import io.muster.transport.PortRange;
import io.muster.transport.control.ControlPlane;
import io.muster.transport.control.EventLoop;
import io.muster.transport.host.HostIdentity;
import io.muster.transport.host.ShmDirectory;
import io.muster.transport.link.HeapFile;
import io.muster.transport.link.LinkContext;
import io.muster.transport.link.ProvenSocket;
import io.muster.transport.link.ShmBudget;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.nio.channels.Selector;
import java.security.SecureRandom;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.jspecify.annotations.Nullable;

/**
 * One rank's real network. It joins the {@link ControlPlane}, which carries messages and
 * heartbeats, to the {@link LinkTable}, whose links carry frames. Background threads leave their
 * events in queues and {@link #signal}; the rank takes them in {@link #poll}, under the engine's
 * lock.
 */
public final class LiveNetwork implements Network {
  /**
   * For how many heartbeat intervals a shortage may keep this rank from a peer before it leaves.
   */
  private static final int MAX_INTERVALS_OF_SHORTAGE = 5;

  private final EventLoop loop;
  private final ControlPlane control;
  private final LinkContext local;
  private final LinkTable links;
  private final SelectorPoller poller;

  /** The shared memory that was free before this rank met any other. */
  private final long freeSharedBytes;

  private final Queue<Received> messages = new ConcurrentLinkedQueue<>();
  private volatile @Nullable Watcher watcher;

  /** Whether a connection has ended, or a dial has failed, in this heartbeat interval. */
  private boolean anyDisconnected;

  /** The heartbeat intervals in a row in which a shortage has kept this rank from a peer. */
  private int intervalsOfShortage;

  /** Listens on a free port. */
  public LiveNetwork(
      EventLoop loop, ListenAddress listenAddress, PortRange ports, LinkPolicy policy)
      throws IOException {
    this.loop = loop;
    long incarnation = new SecureRandom().nextLong();
    long machine = HostIdentity.machineId(listenAddress.ip());
    ShmDirectory.sweep();
    freeSharedBytes = ShmDirectory.freeBytes();
    control = new ControlPlane(loop, listenAddress, ports, this::self, new ControlListener());

    PeerAddress self =
        new PeerAddress(
            incarnation,
            listenAddress.ip(),
            control.port(),
            machine,
            HostIdentity.hostId(machine),
            HostIdentity.processId(),
            HostIdentity.cpus(),
            policy.advertise(incarnation));
    CompletableFuture<ShmBudget> budget = new CompletableFuture<>();
    SharedHeap heap = HeapFile.heapOf(self, budget, policy.sharedBytesForAllLinks());
    local =
        new LinkContext(self, listenAddress, ports, Selector.open(), budget, heap, loop.faults());
    links = new LinkTable(loop, control, policy, local, this::signal);
    poller = new SelectorPoller(local.selector(), links, this::onRefused);
  }

  @Override
  public PeerAddress self() {
    return local.self();
  }

  /** Returns the means to sleep on this network, and to close it. */
  public Poller poller() {
    return poller;
  }

  /** Takes this rank's share of its host's shared memory. Only the first call counts. */
  public void shareMemoryAmong(List<PeerAddress> group) {
    long others =
        group.stream().filter(peer -> !peer.equals(self()) && peer.host() == self().host()).count();
    local.budget().complete(new ShmBudget(freeSharedBytes, (int) others + 1, group.size()));
  }

  @Override
  public void watch(Watcher watcher) {
    this.watcher = watcher;
    loop.repeat(watcher.intervalNs(), () -> onInterval(watcher));
  }

  /**
   * A rank that cannot connect for lack of descriptors or threads leaves. Its peers would otherwise
   * drop one end of each broken link, and might well pick the healthy one.
   */
  private void onInterval(Watcher watcher) {
    long nowNs = System.nanoTime();
    Throwable shortage = loop.faults().takeShortage();
    boolean lacksPeer = links.onInterval(nowNs, watcher.intervalNs()) || anyDisconnected;
    anyDisconnected = false;
    intervalsOfShortage = shortage != null && lacksPeer ? intervalsOfShortage + 1 : 0;
    if (shortage != null && intervalsOfShortage == MAX_INTERVALS_OF_SHORTAGE) {
      loop.faults().report(new MusterException(BackgroundFaults.explain(shortage), shortage));
    }
    watcher.tick(nowNs);
  }

  private void onRefused(long peer) {
    requireNonNull(watcher).onRefused(peer, System.nanoTime());
  }

  @Override
  public void connect(PeerAddress peer) {
    control.connect(peer);
  }

  @Override
  public void reconnect(PeerAddress peer) {
    control.reconnect(peer);
  }

  @Override
  public void send(long peer, Encoder message) {
    control.send(peer, Encoder.of(ControlKind.MESSAGE).append(message));
  }

  @Override
  public void sendHeartbeat(long peer, Encoder heartbeat) {
    control.send(peer, Encoder.of(ControlKind.HEARTBEAT).append(heartbeat));
  }

  @Override
  public void signal() {
    poller.signal();
  }

  @Override
  public @Nullable Received poll() {
    links.poll();
    return messages.poll();
  }

  @Override
  public SharedHeap sharedHeap() {
    return local.heap();
  }

  @Override
  public LinkMux mux(PeerAddress peer) {
    return links.route(peer).mux;
  }

  @Override
  public void openLink(PeerAddress peer) {
    links.route(peer).request();
  }

  @Override
  public boolean isOpening(PeerAddress peer) {
    Route.State state = links.route(peer).state();
    return state == Route.State.OPENING || state == Route.State.OPENED;
  }

  @Override
  public void closeLink(PeerAddress peer) {
    links.retire(peer);
  }

  /** Passes what the control thread hears to the watcher, the link table or the node's queue. */
  private final class ControlListener implements ControlPlane.Listener {
    @Override
    public void onConnected(PeerAddress peer) {
      requireNonNull(watcher).onConnected(peer.incarnation(), System.nanoTime());
      links.onConnected(peer);
    }

    @Override
    public void onMessage(PeerAddress peer, Decoder message) {
      switch (message.getEnum(ControlKind.class)) {
        case HEARTBEAT ->
            requireNonNull(watcher).onHeartbeat(peer.incarnation(), message, System.nanoTime());
        case MESSAGE -> {
          messages.add(new Received(peer.incarnation(), message));
          signal();
        }
        case DIAL_REQUEST -> links.onDialRequest(peer, message.getInt(0, Integer.MAX_VALUE));
        case WAKE_UP -> signal();
        case WRITTEN -> links.onPeerHasWritten(peer, message.getLong());
      }
    }

    @Override
    public void onDisconnected(long peer, boolean refused) {
      anyDisconnected = true;
      if (refused) {
        onRefused(peer);
      } else {
        requireNonNull(watcher).onDisconnected(peer, System.nanoTime());
      }
    }

    @Override
    public void onDataSocket(PeerAddress peer, ProvenSocket socket) {
      links.onDataSocket(peer, socket);
    }
  }
}
