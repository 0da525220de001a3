package io.muster.elastic;

import io.muster.core.internal.Durations;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Tells crashed peers from silent ones. It runs on the control thread, so a busy caller is never
 * suspected; the node reads its {@link #health} and may call it too.
 *
 * <p>An answer to a heartbeat is a <em>lease</em>: the peer will not consent to dropping this rank
 * for one failure timeout. A peer counts as crashed only if a new connection to it is refused while
 * its lease runs. It then cannot have helped to drop this rank, so leaving it out of a majority is
 * safe. Without that rule, a paused rank that wakes after the others have finished would carry on
 * alone.
 */
public final class FailureDetector implements Network.Watcher, Liveness {
  private enum Heartbeat {
    PING,
    PONG,
    EVICTED
  }

  private static final int HEARTBEATS_PER_TIMEOUT = 10;

  /**
   * A dying process may accept a connection before its port closes, so one redial is not enough.
   */
  private static final int QUICK_REDIALS = 8;

  private static final class Peer {
    /** Set while it is a member. */
    @Nullable PeerAddress address;

    boolean connected;
    boolean handshakeDone;
    boolean crashed;
    boolean fenced;
    boolean linkBroken;
    boolean dropped;
    int redials;

    /** When the last heartbeat that it answered was sent. */
    long leaseFromNs;

    /** When this rank last answered it. */
    long answeredNs;

    /** Its own failure timeout, for which it relies on an answer. */
    long timeoutNs;

    /** For how long this rank has been running without an answer. */
    long silenceNs;
  }

  private final Network network;
  private final long timeoutNs;
  private final long intervalNs;
  private final Map<Long, Peer> peers = new LinkedHashMap<>();

  private long lastTickNs;
  private boolean evicted;
  private boolean stopped;
  private volatile Health health = new Health(Set.of(), Set.of(), Set.of(), Set.of(), false);
  private volatile long leasedUntilNs;

  /** Creates a detector that watches nobody yet. */
  public FailureDetector(Network network, long timeoutNs, long nowNs) {
    this.network = network;
    this.timeoutNs = timeoutNs;
    intervalNs =
        Math.clamp(timeoutNs / HEARTBEATS_PER_TIMEOUT, 1_000_000, TimeUnit.SECONDS.toNanos(1));
    lastTickNs = nowNs;
    leasedUntilNs = nowNs + Durations.FOREVER_NS;
  }

  @Override
  public Health health() {
    return health;
  }

  /**
   * Returns whether every member's lease runs, in which case this rank cannot have been dropped.
   */
  public boolean isLeased(long nowNs) {
    return nowNs - leasedUntilNs < 0;
  }

  /** Starts to watch a member. */
  public synchronized void watch(PeerAddress member, long nowNs) {
    Peer peer = peer(member.incarnation());
    peer.address = member;
    peer.silenceNs = 0;
    peer.answeredNs = nowNs;
    // Only one of the two dials at once. The other does at its next tick, if it must.
    if (peer.handshakeDone || network.self().incarnation() < member.incarnation()) {
      network.connect(member);
    }
    publish(nowNs);
  }

  /** Stops watching a member that has been dropped, and tells it so, now and whenever it asks. */
  public synchronized void drop(PeerAddress member, long nowNs) {
    Peer peer = peer(member.incarnation());
    peer.address = null;
    peer.dropped = true;
    if (peer.crashed) {
      peers.remove(member.incarnation());
    } else {
      network.sendHeartbeat(member.incarnation(), Encoder.of(Heartbeat.EVICTED));
    }
    publish(nowNs);
  }

  @Override
  public synchronized boolean fence(PeerAddress member, long nowNs) {
    Peer peer = peer(member.incarnation());
    if (!peer.fenced) {
      peer.fenced = true;
      publish(nowNs);
    }
    return peer.crashed || nowNs - peer.answeredNs >= Math.max(timeoutNs, peer.timeoutNs);
  }

  /** Notes that a member has said that it will never act again. */
  public synchronized void onGone(PeerAddress member, long nowNs) {
    peer(member.incarnation()).crashed = true;
    publish(nowNs);
  }

  /** Notes that frames cannot reach a member, though heartbeats may. */
  public synchronized void onLinkBroken(PeerAddress member, long nowNs) {
    peer(member.incarnation()).linkBroken = true;
    publish(nowNs);
  }

  /** Falls silent, and tells the members that may count this rank as crashed. */
  public synchronized void stop() {
    if (!stopped) {
      stopped = true;
      peers.forEach(
          (incarnation, peer) -> {
            if (peer.address != null && !peer.fenced) {
              network.send(incarnation, Encoder.of(MessageType.LEFT));
            }
          });
    }
  }

  @Override
  public long intervalNs() {
    return intervalNs;
  }

  @Override
  public synchronized void tick(long nowNs) {
    // Time in which this rank did not run is not held against others: it has yet to read its
    // sockets.
    long ranNs = Math.min(nowNs - lastTickNs, 2 * intervalNs);
    lastTickNs = nowNs;
    peers
        .values()
        .removeIf(
            peer ->
                peer.address == null && !peer.dropped && !peer.connected && !isLeased(peer, nowNs));
    for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
      Peer peer = entry.getValue();
      peer.silenceNs += ranNs;
      peer.redials = 0;
      if (peer.connected) {
        ping(entry.getKey(), peer, nowNs);
      } else {
        redial(peer);
      }
    }
    publish(nowNs);
  }

  @Override
  public synchronized void onConnected(long incarnation, long nowNs) {
    Peer peer = peer(incarnation);
    peer.connected = true;
    // Before any answer to the peer: so whoever has a lease from this rank has also given it one.
    ping(incarnation, peer, nowNs);
    publish(nowNs);
  }

  @Override
  public synchronized void onDisconnected(long incarnation, long nowNs) {
    Peer peer = peers.get(incarnation);
    if (peer != null) {
      peer.connected = false;
      if (peer.redials++ < QUICK_REDIALS) {
        redial(peer);
      }
      publish(nowNs);
    }
  }

  @Override
  public synchronized void onRefused(long incarnation, long nowNs) {
    Peer peer = peers.get(incarnation);
    if (peer != null && isLeased(peer, nowNs)) {
      peer.crashed = true;
      publish(nowNs);
    }
  }

  @Override
  public synchronized void onHeartbeat(long incarnation, Decoder heartbeat, long nowNs) {
    Peer peer = peer(incarnation);
    switch (heartbeat.getEnum(Heartbeat.class)) {
      case PING -> {
        if (peer.dropped) {
          network.sendHeartbeat(incarnation, Encoder.of(Heartbeat.EVICTED));
        } else if (!peer.fenced && !stopped) {
          peer.answeredNs = nowNs;
          peer.timeoutNs = heartbeat.getLong();
          network.sendHeartbeat(
              incarnation, Encoder.of(Heartbeat.PONG).putLong(heartbeat.getLong()));
        }
      }
      case PONG -> onPong(peer, heartbeat.getLong(), nowNs);
      case EVICTED -> {
        evicted = true;
        publish(nowNs);
      }
    }
  }

  private void onPong(Peer peer, long sentNs, long nowNs) {
    boolean changesHealth = !isLeased(peer, nowNs) || peer.silenceNs >= timeoutNs;
    if (!peer.handshakeDone || sentNs - peer.leaseFromNs > 0) {
      peer.leaseFromNs = sentNs;
    }
    peer.handshakeDone = true;
    peer.silenceNs = 0;
    if (changesHealth) {
      publish(nowNs);
    } else {
      renewLeases(nowNs);
    }
  }

  private void ping(long incarnation, Peer peer, long nowNs) {
    if (!peer.dropped && !stopped) {
      network.sendHeartbeat(
          incarnation, Encoder.of(Heartbeat.PING).putLong(timeoutNs).putLong(nowNs));
    }
  }

  private void redial(Peer peer) {
    if (peer.address != null && !peer.crashed && !stopped) {
      network.connect(peer.address);
    }
  }

  private Peer peer(long incarnation) {
    return peers.computeIfAbsent(incarnation, _ -> new Peer());
  }

  private boolean isLeased(Peer peer, long nowNs) {
    return peer.handshakeDone && nowNs - peer.leaseFromNs < timeoutNs;
  }

  private void renewLeases(long nowNs) {
    long leftNs = Durations.FOREVER_NS;
    for (Peer peer : peers.values()) {
      if (peer.address != null && !peer.crashed) {
        leftNs = Math.min(leftNs, peer.handshakeDone ? peer.leaseFromNs + timeoutNs - nowNs : -1);
      }
    }
    boolean resumes = !isLeased(nowNs) && leftNs > 0;
    leasedUntilNs = nowNs + leftNs;
    if (resumes) {
      network.signal();
    }
  }

  private void publish(long nowNs) {
    Health next =
        new Health(new HashSet<>(), new HashSet<>(), new HashSet<>(), new HashSet<>(), evicted);
    for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
      Peer peer = entry.getValue();
      if (peer.crashed) {
        next.crashed().add(entry.getKey());
      } else if (peer.address != null
          && (peer.fenced || peer.linkBroken || peer.silenceNs > timeoutNs)) {
        next.unreachable().add(entry.getKey());
      }
      if (peer.connected) {
        next.connected().add(entry.getKey());
      }
      if (peer.handshakeDone) {
        next.handshakeDone().add(entry.getKey());
      }
    }
    renewLeases(nowNs);
    if (!next.equals(health)) {
      health = next;
      network.signal();
    }
  }
}
