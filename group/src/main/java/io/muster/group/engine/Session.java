package io.muster.group.engine;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.View;
import io.muster.core.internal.Ranks;
import io.muster.core.internal.Threads;
import io.muster.elastic.rendezvous.Rendezvous;
import io.muster.group.node.Node;
import io.muster.transport.Contact;
import io.muster.transport.control.EventLoop;
import io.muster.transport.link.LinkPolicy;
import io.muster.transport.link.SharedMemory;
import io.muster.transport.live.LiveNetwork;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/** One connect: the rendezvous, the connections and the engine, from their start to their end. */
public final class Session implements AutoCloseable {
  /** What a connect needs to know. */
  public record Settings(
      int rank,
      int size,
      URI rendezvous,
      LinkPolicy links,
      long timeoutNs,
      long failureTimeoutNs,
      @Nullable InetAddress bindAddress) {}

  /** In a group up to this size every collective uses every link, so waiting saves nothing. */
  private static final int MAX_SIZE_LINKED_AT_ONCE = 8;

  private final Settings settings;
  private final EventLoop loop = new EventLoop();
  private final Rendezvous rendezvous;
  private final Thread shutdownHook = Threads.daemon("shutdown", this::close);
  private final ReentrantLock closing = new ReentrantLock();

  private @Nullable LiveNetwork network;
  private @Nullable Engine engine;
  private @Nullable View view;
  private boolean closed;

  private Session(Settings settings) {
    this.settings = settings;
    rendezvous =
        new Rendezvous(
            loop, settings.rendezvous, settings.rank, settings.size, settings.bindAddress);
  }

  /** Blocks until all ranks have connected. */
  public static Session open(Settings settings) {
    String obstacle = SharedMemory.obstacle();
    if (settings.links == LinkPolicy.ONLY_IPC && obstacle != null) {
      throw new MusterException("The transport is ipc, but " + obstacle + ".");
    }
    Session session = new Session(settings);
    try {
      session.connect();
      return session;
    } catch (RuntimeException | Error e) {
      session.close();
      throw e;
    }
  }

  private void connect() {
    List<Contact> members = rendezvous.meet(this::listen, settings.timeoutNs);
    LiveNetwork live = requireNonNull(network);
    live.shareMemoryAmong(members);
    shakeHands(live, members);

    Node node =
        new Node(
            live,
            members,
            settings.rank,
            settings.timeoutNs,
            settings.failureTimeoutNs,
            System.nanoTime());
    long neighbours =
        members.stream().filter(member -> member.machine() == live.self().machine()).count();
    view = node.view();
    engine = new Engine(node, live, neighbours <= Runtime.getRuntime().availableProcessors());
    Runtime.getRuntime().addShutdownHook(shutdownHook);
    if (members.size() <= MAX_SIZE_LINKED_AT_ONCE) {
      engine.await(Node::openLinks, Math.max(settings.timeoutNs, TimeUnit.SECONDS.toNanos(30)));
    }
  }

  private Contact listen(InetAddress reachesRendezvous) {
    if (network == null) {
      InetAddress address = Objects.requireNonNullElse(settings.bindAddress, reachesRendezvous);
      try {
        network = new LiveNetwork(loop, address, settings.links);
      } catch (IOException e) {
        throw new RendezvousException(
            "Cannot listen on %s (%s). Set MUSTER_BIND_ADDRESS to an address of this host."
                .formatted(address.getHostAddress(), e.getMessage()),
            e);
      }
    }
    return network.self();
  }

  private void shakeHands(LiveNetwork live, List<Contact> members) {
    List<CompletableFuture<Boolean>> handshakes =
        members.stream()
            .map(
                member ->
                    member.equals(live.self())
                        ? CompletableFuture.completedFuture(true)
                        : live.connect(member))
            .toList();
    CountDownLatch settled = new CountDownLatch(1);
    var _ =
        CompletableFuture.allOf(handshakes.toArray(CompletableFuture<?>[]::new))
            .thenRun(settled::countDown);
    Threads.uninterruptibly(() -> settled.await(settings.failureTimeoutNs, TimeUnit.NANOSECONDS));
    List<Integer> missing =
        Ranks.where(members.size(), rank -> !handshakes.get(rank).getNow(false));
    if (!missing.isEmpty()) {
      throw new RendezvousException(
          "Rank %d met %s at the rendezvous, but could not connect. Check that they are alive, and that MUSTER_BIND_ADDRESS is reachable."
              .formatted(settings.rank, Ranks.name(missing)));
    }
  }

  public Engine engine() {
    return requireNonNull(engine);
  }

  public View view() {
    return requireNonNull(view);
  }

  /** Leaves the group. A second caller waits for the first. */
  @Override
  public void close() {
    closing.lock();
    try {
      if (!closed) {
        closed = true;
        release();
      }
    } finally {
      closing.unlock();
    }
  }

  private void release() {
    try {
      if (engine != null) {
        engine.close();
      } else if (network != null) {
        network.close();
      }
    } finally {
      rendezvous.close();
      loop.close();
      try {
        Runtime.getRuntime().removeShutdownHook(shutdownHook);
      } catch (IllegalStateException shuttingDown) {
        // The hook is running, and may be this very call.
      }
    }
  }
}
