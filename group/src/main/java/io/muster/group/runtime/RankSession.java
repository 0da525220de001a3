package io.muster.group.runtime;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.core.RendezvousException;
import io.muster.core.internal.Durations;
import io.muster.core.internal.MembershipFile;
import io.muster.core.internal.Threads;
import io.muster.core.memory.SharedHeap;
import io.muster.elastic.rendezvous.Registration;
import io.muster.elastic.rendezvous.Rendezvous;
import io.muster.group.Node;
import io.muster.group.NodeSettings;
import io.muster.group.telemetry.Telemetry;
import io.muster.transport.BackgroundFaults;
import io.muster.transport.BindOptions;
import io.muster.transport.ListenAddress;
import io.muster.transport.PeerAddress;
import io.muster.transport.control.EventLoop;
import io.muster.transport.live.LinkPolicy;
import io.muster.transport.live.LiveNetwork;
import io.muster.transport.wire.Secret;
import java.io.IOException;
import java.net.InetAddress;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * One incarnation of a rank, from its connect to its close: its rendezvous, its connections and its
 * engine. A rank that rejoins after an eviction does so in a new session.
 */
public final class RankSession implements AutoCloseable {
  /** What a connect needs to know. */
  public record Settings(
      NodeSettings node,
      URI rendezvous,
      LinkPolicy links,
      BindOptions binding,
      Secret secret,
      Duration gracePeriod) {}

  /** What exists once the rendezvous has shown which address to listen on. */
  private record Parts(LiveNetwork network, Node node, ProgressEngine engine) {}

  /** How often the shutdown hook looks whether the program is still at work. */
  private static final Duration GRACE_POLL = Duration.ofMillis(50);

  /** How long the JVM waits for a program that has closed its group in the grace period to end. */
  private static final long EPILOGUE_NS = TimeUnit.SECONDS.toNanos(1);

  private static final AtomicBoolean WARMED_UP = new AtomicBoolean();

  private final Settings settings;
  private final Registration.Role role;
  private final EventLoop loop;
  private final Telemetry telemetry;
  private final Rendezvous rendezvous;
  private final CompletableFuture<Parts> listening = new CompletableFuture<>();
  private final Thread shutdownHook = Threads.daemon("shutdown", this::onShutdown);
  private final ReentrantLock closing = new ReentrantLock();

  private @Nullable Parts parts;
  private volatile boolean closed;
  private volatile boolean connected;

  private RankSession(Settings settings, Registration.Role role) {
    this.role = role;
    this.settings = settings;
    loop = new EventLoop(settings.secret);
    loop.faults().onFault(this::onFault);
    telemetry = new Telemetry(settings.rendezvous, loop.faults());
    NodeSettings node = settings.node;
    rendezvous =
        new Rendezvous(
            loop,
            settings.rendezvous,
            node.rank(),
            node.size(),
            role,
            settings.binding,
            new RendezvousListener());
  }

  private static Registration.Role roleOf(NodeSettings node) {
    return switch (node.entry()) {
      case FOUNDER -> Registration.Role.FOUNDER;
      case AUTO -> node.rank() < node.size() ? Registration.Role.AUTO : Registration.Role.JOINER;
      case JOINER, LOCAL_JOINER, REJOINER -> Registration.Role.JOINER;
    };
  }

  /** Blocks until this process is in a group or, for a joiner, has found one. */
  public static RankSession open(Settings settings) {
    String whyNot = settings.links.whyUnavailable();
    if (whyNot != null) {
      String name = settings.links.name().toLowerCase(Locale.ROOT);
      throw new MusterException("The transport is " + name + ", but " + whyNot + ".");
    }
    InetAddress bindAddress = settings.binding.address();
    if (bindAddress != null) {
      settings.secret.checkMayUse(bindAddress);
    }
    try {
      RankSession session = new RankSession(settings, roleOf(settings.node));
      session.connectOrClose();
      return session;
    } catch (RuntimeException | Error e) {
      if (BackgroundFaults.lacksDescriptors(e)) {
        throw new RendezvousException(BackgroundFaults.explain(e), e);
      }
      throw e;
    }
  }

  /** Is told of a fault on any background thread. A shortage is fatal only to a connect. */
  private void onFault() {
    Throwable shortage = loop.faults().shortage();
    if (shortage != null && !connected) {
      loop.faults().report(new RendezvousException(BackgroundFaults.explain(shortage), shortage));
    }
    Throwable fatal = loop.faults().fatal();
    if (fatal != null && !listening.completeExceptionally(fatal)) {
      withEngine(ProgressEngine::onEvent);
    }
  }

  private void withEngine(Consumer<ProgressEngine> action) {
    if (!listening.isCompletedExceptionally()) {
      action.accept(listening.join().engine);
    }
  }

  /** Closes the port and the links of an aborted node, so that its peers see a crash. */
  private void onAborted() {
    if (closing.tryLock()) { // Otherwise another thread is closing them, and waits for this one.
      try {
        close();
      } finally {
        closing.unlock();
      }
    }
  }

  /** Returns a session that will rejoin in the same slot. It has yet to {@link #connectOrClose}. */
  public RankSession successor() {
    NodeSettings node =
        settings.node.rejoiningAs(node().group().rank(), node().group().view().size());
    return new RankSession(
        new Settings(
            node,
            settings.rendezvous,
            settings.links,
            settings.binding,
            settings.secret,
            settings.gracePeriod),
        // Automatic founders would wait for this slot, so the rendezvous must know to send this
        // process away.
        role == Registration.Role.JOINER || role == Registration.Role.FOUNDER
            ? Registration.Role.JOINER
            : Registration.Role.REPLACEMENT);
  }

  /** Blocks as {@link #open} does, or until another thread closes the session. */
  public void connectOrClose() {
    try {
      connect();
    } catch (RuntimeException | Error e) {
      close();
      throw e;
    }
  }

  private void connect() {
    closing.lock();
    try {
      if (closed) {
        throw closedWhileConnecting();
      }
      if (JvmShutdown.hasBegun()) {
        throw new IllegalStateException("Cannot connect or join: this JVM is shutting down.");
      }
      Runtime.getRuntime().addShutdownHook(shutdownHook);
      rendezvous.start(settings.node.timeoutNs());
    } finally {
      closing.unlock();
    }
    if (settings.node.size() != 1 && !WARMED_UP.getAndSet(true)) {
      RecoveryWarmUp.run();
    }
    try {
      parts = listening.join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof RendezvousException refusal
          ? (RendezvousException) refusal.fillInStackTrace()
          : e;
    }
    engine().call(node()::connecting);
    connected = true;
  }

  /**
   * Closes the group, once the program has had its grace period. A process that has not joined has
   * nothing to save.
   */
  private void onShutdown() {
    rendezvous.becomeLeaving();
    long startNs = System.nanoTime();
    long graceNs = connected && holdsState() ? Durations.toNanos(settings.gracePeriod) : 0;
    for (long waitedNs = 0;
        waitedNs < graceNs && JvmShutdown.interruptsProgram();
        waitedNs = System.nanoTime() - startNs) {
      graceNs = holdsState() ? graceNs : Math.min(graceNs, waitedNs + EPILOGUE_NS);
      Threads.pause(GRACE_POLL);
    }
    if (graceNs > 0 && holdsState() && JvmShutdown.interruptsProgram()) {
      // Not through the log, whose handlers the JDK's own shutdown hook has closed by now.
      System.err.printf(
          "io.muster WARNING: Rank %d had not closed its group by the end of its grace period of"
              + " %s, and may not have saved. Raise MUSTER_GRACE_PERIOD.%n",
          node().group().rank(), Durations.format(graceNs));
    }
    close();
  }

  private boolean holdsState() {
    return node().group().isMember() || (node().isEvicted() && !closed);
  }

  private static RendezvousException closedWhileConnecting() {
    return new RendezvousException("The group was closed while it was connecting.");
  }

  public ProgressEngine engine() {
    return requireNonNull(parts).engine;
  }

  /** Returns the memory that the ranks of this host read in place. */
  public SharedHeap heap() {
    return requireNonNull(parts).network.sharedHeap();
  }

  /** Returns the node, for the few of its methods that need no lock. */
  public Node node() {
    return requireNonNull(parts).node;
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
      if (connected && node().group().isMember()) {
        MembershipFile.record(MembershipFile.Stage.CLOSED);
      }
      if (!listening.isDone()) {
        rendezvous.close(); // Its thread may be making the engine at this moment.
        listening.completeExceptionally(closedWhileConnecting());
      }
      withEngine(ProgressEngine::close);
    } finally {
      rendezvous.close();
      loop.close();
      telemetry.close();
      try {
        Runtime.getRuntime().removeShutdownHook(shutdownHook);
      } catch (IllegalStateException shuttingDown) {
        // The hook is running, and may be this very call.
      }
    }
  }

  /** Passes what the rendezvous's thread learns on to the node. */
  private final class RendezvousListener implements Rendezvous.Listener {
    @Override
    public PeerAddress listen(ListenAddress listenAddress) {
      if (!listening.isDone()) {
        try {
          LiveNetwork network =
              new LiveNetwork(loop, listenAddress, settings.binding.ports(), settings.links);
          Node node = new Node(network, System::nanoTime, telemetry, settings.node);
          node.onEntry(
              rank -> {
                MembershipFile.record(MembershipFile.Stage.MEMBER);
                telemetry.onEntry(rank);
                rendezvous.becomeMember(rank, node.group().view().size());
              });
          node.onEviction(rendezvous::withdraw);
          telemetry.onListening(network.self());
          ProgressEngine engine =
              new ProgressEngine(
                  node, network.poller(), loop.faults(), RankSession.this::onAborted);
          if (!listening.complete(new Parts(network, node, engine))) {
            engine.close();
          }
        } catch (IOException e) {
          throw Rendezvous.cannotListen(listenAddress.ip(), e);
        }
      }
      return listening.join().network.self();
    }

    @Override
    public void onFounded(List<PeerAddress> founders) {
      listening.join().network.shareMemoryAmong(founders);
      listening.join().engine.update(node -> node.onFounded(founders));
    }

    @Override
    public void onDirectory(List<PeerAddress> members) {
      listening.join().network.shareMemoryAmong(members);
      listening.join().engine.update(node -> node.onDirectory(members));
    }

    @Override
    public void onSuperseded() {
      listening.join().engine.update(Node::onSuperseded);
    }

    @Override
    public List<Integer> lostRanks() {
      return listening.join().node.lostRanks();
    }

    @Override
    public void onFailure(RendezvousException failure) {
      if (!listening.completeExceptionally(failure)) {
        withEngine(engine -> engine.update(node -> node.onRefused(failure)));
      }
    }
  }
}
