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
 * Sends heartbeats, and tells crashed peers from silent ones. It runs on the control thread, so a
 * rank whose program is busy is never suspected. The node's thread calls it too, so its methods are
 * synchronized.
 *
 * <p>An answer to a heartbeat is a <em>lease</em>: the peer promises not to vote for dropping this
 * rank until one failure timeout after the heartbeat was sent. To <em>fence</em> a member is to
 * stop answering it, so that its lease expires.
 *
 * <p>Invariant: a peer counts as crashed only if it has said that it is gone, or if a new
 * connection to it is refused while this rank holds its lease. It then cannot have helped to drop
 * this rank, so leaving it out of a majority is safe. Without that rule, a paused rank that wakes
 * after the others have finished would take them all for crashed, and carry on alone.
 */
public final class FailureDetector implements Network.Watcher, Liveness {
  private enum Heartbeat {
    /** Asks for a lease. It carries the sender's failure timeout and its clock. */
    PING,
    /** Grants the lease. It echoes the clock of the PING. */
    PONG,
    /** The receiver has been dropped from the group. It carries the {@link Health#dropCause}. */
    EVICTED,
    /**
     * The sender has given up its link to the receiver. It will ignore the receiver's ballots, so
     * the receiver must not wait for its promise.
     */
    LINK_BROKEN
  }

  /** What a peer is to this rank. It only ever moves down this list. */
  private enum PeerState {
    /** It is connected but no member, as a joiner or {@code muster status} is. */
    OUTSIDER,
    /** It is a member, which is usable unless it is silent or has crashed. */
    MEMBER,
    /** It is a member that frames cannot reach, though heartbeats may. */
    LINK_BROKEN,
    /** It is a member whose heartbeats are no longer answered. */
    FENCED,
    /** It was a member, and is told so in answer to each heartbeat. */
    DROPPED
  }

  private static final int HEARTBEATS_PER_TIMEOUT = 10;

  /**
   * How often in a failure timeout a silent member is dialled afresh. A NAT table or a proxy may
   * have forgotten the connection without telling either end.
   */
  private static final int REDIALS_PER_TIMEOUT = 3;

  private static final class Peer {
    PeerState state = PeerState.OUTSIDER;

    /** Whether there is a control connection to it now. */
    boolean connected;

    /** Whether it has answered a heartbeat, and so {@link #leaseFromNs} is set. */
    boolean handshakeDone;

    /** Whether it will never act again. This can be learnt in any state. */
    boolean crashed;

    /** When this rank sent the last heartbeat that the peer answered. */
    long leaseFromNs;

    /** When this rank last answered it, and so granted it a lease. */
    long answeredNs;

    /** The peer's own failure timeout, which is how long it relies on a lease. */
    long timeoutNs;

    /** For how long this rank has been running without an answer from it. */
    long silenceNs;

    /** What it is told once it has been dropped. */
    String dropCause = "";

    boolean isMember() {
      return state != PeerState.OUTSIDER && state != PeerState.DROPPED;
    }
  }

  private final Network network;
  private final Redialer redialer;
  private final long timeoutNs;
  private final long intervalNs;

  /** The peers by incarnation. */
  private final Map<Long, Peer> peers = new LinkedHashMap<>();

  private long lastTickNs;

  /** Null until a member has said that this rank has been dropped. */
  private @Nullable String dropCause;

  /** Whether this rank has left, and so neither sends nor answers heartbeats. */
  private boolean stopped;

  private volatile Health health = Health.withCrashed(Set.of());

  /** When the first of the leases that this rank holds from the members expires. */
  private volatile long leasedUntilNs;

  /** Creates a detector that watches nobody yet. */
  public FailureDetector(Network network, long timeoutNs, long nowNs) {
    this.network = network;
    redialer = new Redialer(network);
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
   * Returns whether this rank holds a lease from every live member, and so cannot have been
   * dropped.
   */
  public boolean isLeased(long nowNs) {
    return nowNs - leasedUntilNs < 0;
  }

  /** Starts to watch a member. */
  public synchronized void watch(PeerAddress member, long nowNs) {
    Peer peer = peer(member.incarnation());
    assert peer.state == PeerState.OUTSIDER : "an incarnation becomes a member once";
    peer.state = PeerState.MEMBER;
    peer.silenceNs = 0;
    peer.answeredNs = nowNs;
    if (!peer.crashed && !stopped) {
      redialer.add(member);
    }
    // Of two new members only the lower incarnation dials at once, so that they make one
    // connection.
    // The other dials at its next tick if there is still none.
    if (peer.handshakeDone || network.self().incarnation() < member.incarnation()) {
      network.connect(member);
    }
    publish(nowNs);
  }

  /** Stops watching a member that has been dropped, and tells it so, now and whenever it asks. */
  public synchronized void drop(PeerAddress member, String cause, long nowNs) {
    Peer peer = peer(member.incarnation());
    peer.dropCause = cause;
    peer.state = PeerState.DROPPED;
    redialer.remove(member.incarnation());
    if (peer.crashed) {
      peers.remove(member.incarnation());
    } else {
      network.sendHeartbeat(member.incarnation(), Encoder.of(Heartbeat.EVICTED).putString(cause));
    }
    publish(nowNs);
  }

  /** Returns whether a process has been a member, and so can never be one again. */
  public synchronized boolean hasDropped(long incarnation) {
    Peer peer = peers.get(incarnation);
    return peer != null && peer.state == PeerState.DROPPED;
  }

  @Override
  public synchronized boolean fence(PeerAddress member, long nowNs) {
    Peer peer = peer(member.incarnation());
    assert peer.isMember() : "only a member is fenced";
    if (peer.state != PeerState.FENCED) {
      peer.state = PeerState.FENCED;
      publish(nowNs);
    }
    return peer.crashed || nowNs - peer.answeredNs >= Math.max(timeoutNs, peer.timeoutNs);
  }

  /** Notes that a member has said that it will never act again. */
  public synchronized void onGone(PeerAddress member, long nowNs) {
    onCrashed(member.incarnation(), nowNs);
  }

  private void onCrashed(long incarnation, long nowNs) {
    peer(incarnation).crashed = true;
    redialer.remove(incarnation);
    publish(nowNs);
  }

  /** Notes that frames cannot reach a member, though heartbeats may. */
  public synchronized void onLinkBroken(PeerAddress member, long nowNs) {
    onLinkBroken(peer(member.incarnation()), nowNs);
  }

  private void onLinkBroken(Peer peer, long nowNs) {
    if (peer.state == PeerState.MEMBER) {
      peer.state = PeerState.LINK_BROKEN;
    }
    publish(nowNs);
  }

  /**
   * Stops all heartbeats, and tells the members to count this rank as crashed. A fenced member is
   * not told: this rank has voted to drop it, so it must not leave this rank out of a majority.
   */
  public synchronized void stop() {
    if (!stopped) {
      stopped = true;
      for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
        redialer.remove(entry.getKey());
        sayLeft(entry.getKey(), entry.getValue());
      }
    }
  }

  private void sayLeft(long incarnation, Peer peer) {
    if (peer.isMember() && peer.state != PeerState.FENCED) {
      network.send(incarnation, Encoder.of(MessageType.LEFT));
    }
  }

  @Override
  public long intervalNs() {
    return intervalNs;
  }

  @Override
  public synchronized void tick(long nowNs) {
    // Time in which this rank was paused is not held against its peers, whose answers may be
    // waiting in its sockets.
    long ranNs = Math.min(nowNs - lastTickNs, 2 * intervalNs);
    lastTickNs = nowNs;
    peers.values().removeIf(peer -> isForgettable(peer, nowNs));
    redialer.onNewInterval();
    for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
      Peer peer = entry.getValue();
      long redialNs = Math.max(timeoutNs / REDIALS_PER_TIMEOUT, 3 * intervalNs);
      boolean redials = (peer.silenceNs + ranNs) / redialNs > peer.silenceNs / redialNs;
      peer.silenceNs += ranNs;
      if (peer.connected) {
        ping(entry.getKey(), peer, nowNs);
      }
      if (redials) {
        redialer.replace(entry.getKey());
      } else if (!peer.connected) {
        redialer.dial(entry.getKey());
      }
    }
    publish(nowNs);
  }

  @Override
  public synchronized void onConnected(long incarnation, long nowNs) {
    Peer peer = peer(incarnation);
    peer.connected = true;
    // This PING precedes any PONG, so whoever has a lease from this rank has also given it one.
    ping(incarnation, peer, nowNs);
    publish(nowNs);
  }

  @Override
  public synchronized void onDisconnected(long incarnation, long nowNs) {
    Peer peer = peers.get(incarnation);
    if (peer != null) {
      peer.connected = false;
      redialer.onDisconnected(incarnation);
      publish(nowNs);
    }
  }

  @Override
  public synchronized void onRefused(long incarnation, long nowNs) {
    Peer peer = peers.get(incarnation);
    if (peer != null && isLeased(peer, nowNs)) {
      onCrashed(incarnation, nowNs);
    }
  }

  @Override
  public synchronized void onHeartbeat(long incarnation, Decoder heartbeat, long nowNs) {
    Peer peer = peer(incarnation);
    switch (heartbeat.getEnum(Heartbeat.class)) {
      case PING -> {
        if (peer.state == PeerState.DROPPED) {
          network.sendHeartbeat(
              incarnation, Encoder.of(Heartbeat.EVICTED).putString(peer.dropCause));
        } else if (stopped) {
          sayLeft(incarnation, peer); // The first message may have been lost with its connection.
        } else if (peer.state != PeerState.FENCED) {
          peer.answeredNs = nowNs;
          peer.timeoutNs = heartbeat.getLong();
          network.sendHeartbeat(
              incarnation, Encoder.of(Heartbeat.PONG).putLong(heartbeat.getLong()));
          if (peer.state == PeerState.LINK_BROKEN) {
            network.sendHeartbeat(incarnation, Encoder.of(Heartbeat.LINK_BROKEN));
          }
        }
      }
      case PONG -> onPong(peer, heartbeat.getLong(), nowNs);
      case LINK_BROKEN -> onLinkBroken(peer, nowNs);
      case EVICTED -> {
        dropCause = heartbeat.getString(Decoder.MAX_TEXT_BYTES);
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
    if (peer.state != PeerState.DROPPED && !stopped) {
      network.sendHeartbeat(
          incarnation, Encoder.of(Heartbeat.PING).putLong(timeoutNs).putLong(nowNs));
    }
  }

  private boolean isForgettable(Peer peer, long nowNs) {
    return peer.state == PeerState.OUTSIDER && !peer.connected && !isLeased(peer, nowNs);
  }

  private Peer peer(long incarnation) {
    return peers.computeIfAbsent(incarnation, _ -> new Peer());
  }

  private boolean isLeased(Peer peer, long nowNs) {
    return peer.handshakeDone && nowNs - peer.leaseFromNs < timeoutNs;
  }

  /** Recomputes {@link #leasedUntilNs}, and wakes the node if it was waiting for a lease. */
  private void renewLeases(long nowNs) {
    long leftNs = Durations.FOREVER_NS;
    for (Peer peer : peers.values()) {
      if (peer.isMember() && !peer.crashed) {
        leftNs = Math.min(leftNs, peer.handshakeDone ? peer.leaseFromNs + timeoutNs - nowNs : -1);
      }
    }
    boolean resumes = !isLeased(nowNs) && leftNs > 0;
    leasedUntilNs = nowNs + leftNs;
    if (resumes) {
      network.signal();
    }
  }

  /** Recomputes the leases and the {@link Health}, and wakes the node if that has changed. */
  private void publish(long nowNs) {
    Health next =
        new Health(new HashSet<>(), new HashSet<>(), new HashSet<>(), new HashSet<>(), dropCause);
    for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
      Peer peer = entry.getValue();
      if (peer.crashed) {
        next.crashed().add(entry.getKey());
      } else if (peer.isMember()
          && (peer.state != PeerState.MEMBER || peer.silenceNs > timeoutNs)) {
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
