package io.muster.group.runtime;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.BufferPool;
import io.muster.transport.LinkMux;
import io.muster.transport.LoopbackLink;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The networks of a few ranks that one thread runs in turn, for {@link RecoveryWarmUp} and for
 * tests. Nothing is lost or delayed, and a rank's number serves as its incarnation.
 */
public final class InMemoryNetworks implements AutoCloseable {
  private record Heartbeat(int from, int to, Encoder message) {}

  private final BufferPool buffers = new BufferPool();
  private final List<RankNetwork> networks = new ArrayList<>();

  /** Heartbeats wait here, because a failure detector must not be called from within itself. */
  private final Queue<Heartbeat> heartbeats = new ArrayDeque<>();

  public InMemoryNetworks(int size) {
    for (int rank = 0; rank < size; rank++) {
      networks.add(new RankNetwork(rank, size));
    }
  }

  public Network of(int rank) {
    return networks.get(rank);
  }

  public List<PeerAddress> addresses() {
    return networks.stream().map(Network::self).toList();
  }

  /** Has every rank hear from every other at this time, which gives them all leases. */
  public void exchangeHeartbeats(long nowNs) {
    for (int i = 0; i < networks.size(); i++) {
      for (int peer = 0; peer < networks.size(); peer++) {
        if (peer != i) {
          networks.get(i).watcher().onConnected(peer, nowNs);
        }
      }
    }
    for (Heartbeat next; (next = heartbeats.poll()) != null; ) {
      networks
          .get(next.to)
          .watcher()
          .onHeartbeat(next.from, new Decoder(next.message.toByteArray()), nowNs);
    }
  }

  /** Shows the other ranks that one has crashed. */
  public void crash(int rank, long nowNs) {
    for (RankNetwork other : networks) {
      other.watcher().onDisconnected(rank, nowNs);
      other.watcher().onRefused(rank, nowNs);
    }
  }

  @Override
  public void close() {
    buffers.close();
  }

  private final class RankNetwork implements Network {
    private final int rank;
    private final LoopbackLink[] outgoing;
    private final Queue<Received> inbox = new ArrayDeque<>();
    private @Nullable Watcher watcher;

    RankNetwork(int rank, int size) {
      this.rank = rank;
      outgoing =
          Stream.generate(() -> new LoopbackLink(buffers)).limit(size).toArray(LoopbackLink[]::new);
    }

    Watcher watcher() {
      return requireNonNull(watcher);
    }

    @Override
    public PeerAddress self() {
      return PeerAddress.inMemory(rank, 0);
    }

    @Override
    public void watch(Watcher watcher) {
      this.watcher = watcher;
    }

    @Override
    public void sendHeartbeat(long peer, Encoder heartbeat) {
      heartbeats.add(new Heartbeat(rank, (int) peer, heartbeat));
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
      return LinkMux.on(LoopbackLink.joining(outgoing[other], networks.get(other).outgoing[rank]));
    }

    @Override
    public boolean isOpening(PeerAddress peer) {
      return false;
    }

    // All ranks are connected and linked from the start.

    @Override
    public void connect(PeerAddress peer) {}

    @Override
    public void reconnect(PeerAddress peer) {}

    @Override
    public void signal() {}

    @Override
    public void openLink(PeerAddress peer) {}

    @Override
    public void closeLink(PeerAddress peer) {}
  }
}
