package io.muster.group.runtime;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Signature;
import io.muster.core.DType;
import io.muster.core.Outcome;
import io.muster.core.ReduceOp;
import io.muster.core.memory.HostMemory;
import io.muster.core.memory.Memory;
import io.muster.group.Node;
import io.muster.group.NodeSettings;
import io.muster.group.collective.CollectiveOp;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Runs one recovery in memory: three ranks, of which one dies in an all-reduce. A real recovery
 * takes a few milliseconds, but loading and linking its code takes a hundred. This pays that cost
 * while the ranks are still waiting at the rendezvous.
 */
public final class RecoveryWarmUp {
  private static final int SIZE = 3;
  private static final int MAX_CYCLES = 100;
  private static final long TIMEOUT_NS = TimeUnit.SECONDS.toNanos(1);

  private final List<MemoryNetwork> networks = new ArrayList<>();
  private final List<Node> nodes = new ArrayList<>();
  private final LoopbackLink[][] links = new LoopbackLink[SIZE][SIZE];

  /** Heartbeats wait here, because a detector must not be called from within itself. */
  private final Queue<Runnable> heartbeats = new ArrayDeque<>();

  private RecoveryWarmUp() {}

  /** Runs it, and returns the survivors' outcome. */
  public static Outcome run() {
    RecoveryWarmUp warmUp = new RecoveryWarmUp();
    try {
      return warmUp.recover();
    } finally {
      warmUp.nodes.forEach(node -> node.abort(new IllegalStateException("The warm-up is over.")));
    }
  }

  private Outcome recover() {
    for (int rank = 0; rank < SIZE; rank++) {
      Arrays.setAll(links[rank], _ -> new LoopbackLink());
      networks.add(new MemoryNetwork(rank));
      nodes.add(
          new Node(
              networks.get(rank),
              () -> 0,
              _ -> {},
              new NodeSettings(
                  rank, SIZE, NodeSettings.Entry.FOUNDER, TIMEOUT_NS, TIMEOUT_NS, false)));
    }
    nodes.forEach(node -> node.onFounded(networks.stream().map(MemoryNetwork::self).toList()));
    for (MemoryNetwork network : networks) {
      networks.stream()
          .filter(peer -> peer != network)
          .forEach(peer -> network.watcher().onConnected(peer.rank, 0));
    }
    List<Node> survivors = nodes.subList(0, SIZE - 1);
    List<CollectiveOp> calls = new ArrayList<>();
    for (Node survivor : survivors) {
      Memory data = new HostMemory(MemorySegment.ofArray(new int[1]));
      calls.add(
          new CollectiveOp()
              .set(
                  Signature.whole(
                      Signature.Kind.ALL_REDUCE, DType.INT32, 1, ReduceOp.SUM, Signature.NO_ROOT),
                  data,
                  data));
      survivor.group().submit(calls.getLast());
    }
    for (int cycle = 0;
        cycle < MAX_CYCLES && !calls.stream().allMatch(CollectiveOp::isDone);
        cycle++) {
      for (Runnable heartbeat; (heartbeat = heartbeats.poll()) != null; ) {
        heartbeat.run();
      }
      for (Node survivor : survivors) {
        var _ = survivor.doWork() + survivor.tick();
        if (cycle == 0) {
          networks.get(survivor.group().rank()).watcher().onDisconnected(SIZE - 1, 0);
          networks.get(survivor.group().rank()).watcher().onRefused(SIZE - 1, 0);
        }
      }
    }
    return calls.getFirst().result();
  }

  /** One rank's network. The rank's number serves as its incarnation. */
  private final class MemoryNetwork implements Network {
    private final int rank;
    private final PeerAddress self;
    private final Queue<Received> inbox = new ArrayDeque<>();
    private @Nullable Watcher watcher;

    MemoryNetwork(int rank) {
      this.rank = rank;
      self = PeerAddress.inMemory(rank, 0);
    }

    Watcher watcher() {
      return requireNonNull(watcher);
    }

    @Override
    public PeerAddress self() {
      return self;
    }

    @Override
    public void watch(Watcher watcher) {
      this.watcher = watcher;
    }

    @Override
    public void sendHeartbeat(long peer, Encoder heartbeat) {
      heartbeats.add(
          () ->
              networks
                  .get((int) peer)
                  .watcher()
                  .onHeartbeat(rank, new Decoder(heartbeat.toByteArray()), 0));
    }

    @Override
    public void send(long peer, Encoder message) {
      networks.get((int) peer).inbox.add(new Received(rank, new Decoder(message.toByteArray())));
    }

    @Override
    public @Nullable Received poll() {
      return inbox.poll();
    }

    @Override
    public LinkMux mux(PeerAddress peer) {
      int other = (int) peer.incarnation();
      return LinkMux.on(LoopbackLink.joining(links[rank][other], links[other][rank]));
    }

    @Override
    public boolean isOpening(PeerAddress peer) {
      return false;
    }

    // Everyone is connected and linked from the start, and is run in turn.

    @Override
    public void connect(PeerAddress peer) {}

    @Override
    public void signal() {}

    @Override
    public void openLink(PeerAddress peer) {}

    @Override
    public void closeLink(PeerAddress peer) {}
  }
}
