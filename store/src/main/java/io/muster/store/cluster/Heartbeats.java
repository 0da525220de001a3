package io.muster.store.cluster;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.store.index.IndexRequest;
import io.muster.store.net.Concurrently;
import io.muster.store.net.ConnectionPools;
import io.muster.store.net.PeriodicTask;
import io.muster.store.net.Timeouts;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.net.ConnectException;
import java.net.Proxy;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.LongSupplier;
import java.util.stream.Stream;

/** Sends one member's heartbeats, and tells its {@link IndexMembership} what came of them. */
final class Heartbeats implements AutoCloseable {
  private final IndexMembership membership;
  private final ConnectionPools pools;
  private final LongSupplier clock;

  /** A thread for each peer, so that a silent one delays no other's lease. */
  private final Map<IndexMember, PeriodicTask> senders = new HashMap<>();

  private final PeriodicTask supervisor;

  Heartbeats(
      IndexMembership membership, ConnectionPools pools, LongSupplier clock, Runnable selfTest) {
    this.membership = membership;
    this.pools = pools;
    this.clock = clock;
    supervisor =
        new PeriodicTask(
            "heartbeats",
            Timeouts.HEARTBEAT,
            () -> {
              updateSenders();
              if (!membership.checkResponsive()) {
                selfTest.run();
              }
            });
  }

  private synchronized void updateSenders() {
    List<IndexMember> peers = membership.isEnded() ? List.of() : membership.peers();
    for (IndexMember old : List.copyOf(senders.keySet())) {
      if (!peers.contains(old)) {
        requireNonNull(senders.remove(old)).stop();
      }
    }
    for (IndexMember peer : peers) {
      senders.computeIfAbsent(
          peer, _ -> new PeriodicTask("heartbeat", Timeouts.HEARTBEAT, () -> sendTo(peer)));
    }
  }

  /**
   * Returns this member's status, and then that of each of these peers that answers a heartbeat.
   */
  IndexQuorum exchange(List<IndexMember> peers) {
    List<Optional<MemberStatus>> answers = Concurrently.map(peers, this::sendTo);
    return new IndexQuorum(
        Stream.concat(Stream.of(membership.status()), answers.stream().flatMap(Optional::stream))
            .toList());
  }

  private Optional<MemberStatus> sendTo(IndexMember peer) {
    long sentNs = clock.getAsLong();
    Encoder request =
        Encoder.of(IndexRequest.HEARTBEAT).putLong(peer.id()).append(membership.status().encode());
    try {
      Decoder in =
          pools.to(peer.address()).call(Timeouts.PROBE, connection -> connection.request(request));
      if (in.getBoolean()) {
        var reply = new IndexMembership.HeartbeatReply(MemberStatus.decode(in), in.getBoolean());
        membership.onReply(sentNs, reply);
        return Optional.of(reply.status());
      }
      membership.onDead(peer);
    } catch (ConnectException | MusterException gone) {
      membership.onDead(peer);
    } catch (IOException e) {
      membership.onMiss(peer, sentNs, e instanceof SocketTimeoutException && hostAccepts(peer));
    }
    return Optional.empty();
  }

  /** Returns whether the network to a peer is in order: a kernel answers for a stopped process. */
  private static boolean hostAccepts(IndexMember peer) {
    try (Socket socket = new Socket(Proxy.NO_PROXY)) {
      socket.connect(peer.address(), (int) Timeouts.PROBE.toMillis() / 4);
      return true;
    } catch (IOException e) {
      return false;
    }
  }

  /** Answers a heartbeat. The answer begins with whether it was meant for this incarnation. */
  Encoder answer(Decoder in) {
    IndexMembership.HeartbeatReply reply =
        in.getLong() == membership.self().id()
            ? membership.onHeartbeat(MemberStatus.decode(in))
            : null;
    Encoder out = new Encoder().putBoolean(reply != null);
    return reply == null
        ? out
        : out.append(reply.status().encode()).putBoolean(reply.grantsLease());
  }

  @Override
  public void close() {
    supervisor.close();
    synchronized (this) {
      senders.values().forEach(PeriodicTask::stop);
      senders.values().forEach(PeriodicTask::close);
    }
  }
}
