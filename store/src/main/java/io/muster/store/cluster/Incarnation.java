package io.muster.store.cluster;

import io.muster.core.internal.Durations;
import io.muster.core.internal.Log;
import io.muster.store.index.IndexRequest;
import io.muster.store.net.ConnectionPool;
import io.muster.store.net.ConnectionPools;
import io.muster.store.net.PeriodicTask;
import io.muster.store.net.Timeouts;
import io.muster.transport.control.EventLoop;
import io.muster.transport.wire.Encoder;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.List;
import java.util.stream.Collectors;

/**
 * All that a node has as one {@link IndexMember}. A node that may be stale closes this and makes a
 * new one, so nothing of its old index survives.
 */
final class Incarnation implements AutoCloseable {
  final IndexMembership membership;
  final IndexReplica replica;
  final Heartbeats heartbeats;
  final ViewChanger viewChanger;
  final Watches watches = new Watches();

  private final long originNs = System.nanoTime();
  private final EventLoop loop;
  private final ConnectionPools pools;
  private final PeriodicTask viewChanges;

  Incarnation(EventLoop loop, InetSocketAddress address, long host) {
    this.loop = loop;
    pools = new ConnectionPools(loop);
    membership =
        new IndexMembership(
            new IndexMember(new SecureRandom().nextLong() | 1, address, host), this::nowNs);
    replica = new IndexReplica(membership, pools, watches::onHappened);
    heartbeats = new Heartbeats(membership, pools, this::nowNs, this::testOwnPort);
    viewChanger = new ViewChanger(membership, heartbeats, replica, pools, this::nowNs);
    viewChanges = new PeriodicTask("views", Timeouts.HEARTBEAT, viewChanger);
  }

  private long nowNs() {
    return System.nanoTime() - originNs;
  }

  /**
   * Connects to this node as a peer would, but with less patience. A node that cannot answer, as
   * for lack of descriptors, looks stopped to its peers, and so must count as stalled.
   */
  private void testOwnPort() {
    long sentNs = nowNs();
    Duration patience = Timeouts.PROBE.dividedBy(2);
    try (ConnectionPool fresh = new ConnectionPool(loop, membership.self().address())) {
      var _ =
          fresh.call(
              patience,
              connection -> connection.request(Encoder.of(IndexRequest.HEARTBEAT).putLong(0)));
      membership.onAnsweredItself(sentNs);
    } catch (IOException e) {
      Log.debug("The store's node does not answer itself.", e);
    }
  }

  /**
   * Returns whether a member that cannot reach the others knows that they have not gone on alone.
   */
  boolean isReadOnly() {
    if (membership.silentPeers().isEmpty()) {
      return false;
    }
    IndexQuorum quorum = heartbeats.exchange(membership.presentPeers());
    return !membership.isEnded()
        && quorum.isConsistent()
        && quorum.verdict() == IndexQuorum.Verdict.READ_ONLY;
  }

  /** Returns why this member answers no commands, or nothing if the leader is expected to. */
  String whyUnavailable() {
    List<IndexMember> silent = membership.silentPeers();
    IndexMember self = membership.self();
    if (!silent.isEmpty()) {
      return "the store's node at %s cannot reach those at %s, and cannot tell whether they are down or the network is split. To undo nothing that they may have acknowledged, it refuses writes, and also reads if they are the majority. Mend the network, or start those hosts again."
          .formatted(
              self, silent.stream().map(IndexMember::toString).collect(Collectors.joining(", ")));
    }
    return membership.view().isLedBy(self)
        ? "the store's node at %s is waiting for others to answer. It goes on without a node that is silent for %s."
            .formatted(self, Durations.format(Timeouts.FAILURE.toNanos()))
        : "";
  }

  @Override
  public void close() {
    membership.end();
    viewChanges.stop();
    pools.close();
    heartbeats.close();
    viewChanges.close();
  }
}
