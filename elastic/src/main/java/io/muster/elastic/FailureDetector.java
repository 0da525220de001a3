package io.muster.elastic;

import io.muster.core.internal.Durations;
import io.muster.transport.ControlSender;
import io.muster.transport.Network;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.Map;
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
 * <p>In a large group the {@link HeartbeatRelay} renews the leases. It cannot show that two members
 * reach each other, so a rank still sends its own heartbeats to the peers that it talks to.
 *
 * <p>Invariant: a peer counts as crashed only if it has said that it is gone, or if a new
 * connection to it is refused while this rank holds its lease. It then cannot have helped to drop
 * this rank, so leaving it out of a majority is safe. Without that rule, a paused rank that wakes
 * after the others have finished would take them all for crashed, and carry on alone.
 */
public final class FailureDetector implements Network.Watcher, Liveness, ControlSender {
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

  /** The largest group that has no relay, unless a test says otherwise. */
  public static final int MAX_MEMBERS_WITHOUT_RELAY = 32;

  /** A relayed lease is up to three intervals old. With an older one, a peer is asked directly. */
  private static final double MAX_RELAYED_AGE_IN_INTERVALS = 3.5;

  /**
   * Every peer is asked directly this often, so that an idle connection is kept, or found broken.
   */
  private static final int INTERVALS_PER_KEEP_ALIVE = 100;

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

    /** When the last lease began that the relay has brought from it. */
    long relayedFromNs;

    /** When this rank last answered it, and so granted it a lease. */
    long answeredNs;

    /** The peer's own failure timeout, which is how long it relies on a lease. */
    long timeoutNs;

    /** For how long this rank has been running without an answer from it. */
    long silenceNs;

    /** The part of that in which this rank has been sending it heartbeats of its own. */
    long unansweredNs;

    /** What it is told once it has been dropped. */
    String dropCause = "";

    /** Whether this rank uses a link to it. */
    boolean isLinked;

    /** Whether it has not answered directly since this rank sent it a message or a keep-alive. */
    boolean isAwaited;

    /** Whether the {@link Health} has it as unreachable. */
    boolean unreachable;

    /** Returns whether only its own answers show that it can be reached. */
    boolean isWatchedDirectly() {
      return isLinked || isAwaited || !connected || !handshakeDone || state != PeerState.MEMBER;
    }

    boolean isMember() {
      return state != PeerState.OUTSIDER && state != PeerState.DROPPED;
    }
  }

  private final Network network;
  private final Redialer redialer;
  private final HeartbeatRelay relay;
  private final int maxMembersWithoutRelay;
  private final long timeoutNs;
  private final long intervalNs;

  /** The peers by incarnation. */
  private final Map<Long, Peer> peers = new LinkedHashMap<>();

  private long lastTickNs;
  private long ticks;

  /** Null until a member has said that this rank has been dropped. */
  private @Nullable String dropCause;

  /** Whether this rank has left, and so neither sends nor answers heartbeats. */
  private boolean stopped;

  /** Null if something has changed since it was last asked for. */
  private volatile @Nullable Health health;

  /** No lease that this rank holds from a member expires before this. */
  private volatile long leasedUntilNs;

  /** Whether {@link #leasedUntilNs} may be earlier than it need be. */
  private volatile boolean leasesChanged;

  /** Creates a detector that watches nobody yet. */
  public FailureDetector(Network network, long timeoutNs, int maxMembersWithoutRelay, long nowNs) {
    this.maxMembersWithoutRelay = maxMembersWithoutRelay;
    relay = new HeartbeatRelay(network.self().incarnation(), new RelayHost());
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
    Health known = health;
    return known != null ? known : collectHealth();
  }

  /**
   * Returns whether this rank holds a lease from every live member, and so cannot have been
   * dropped.
   */
  public boolean isLeased(long nowNs) {
    if (nowNs - leasedUntilNs >= 0 && leasesChanged) {
      findFirstExpiry(nowNs);
    }
    return nowNs - leasedUntilNs < 0;
  }

  /** Takes the members of a new round, all of whom it must be watching. */
  public synchronized void onMembership(Membership membership) {
    relay.follow(membership.members().size() > maxMembersWithoutRelay ? membership : null);
  }

  /** Notes that this rank uses its link to a member from now on. */
  public synchronized void onLinkUsed(PeerAddress member) {
    peer(member.incarnation()).isLinked = true;
  }

  @Override
  public PeerAddress self() {
    return network.self();
  }

  /** Sends a control message, and sees to it that the peer falls silent if it cannot be reached. */
  @Override
  public void send(long incarnation, Encoder message) {
    await(incarnation);
    network.send(incarnation, message);
  }

  private synchronized void await(long incarnation) {
    Peer peer = peers.get(incarnation);
    if (peer != null) {
      peer.isAwaited = true;
    }
  }

  /** Starts to watch a member. */
  public synchronized void watch(PeerAddress member, long nowNs) {
    Peer peer = peer(member.incarnation());
    assert peer.state == PeerState.OUTSIDER : "an incarnation becomes a member once";
    peer.state = PeerState.MEMBER;
    peer.silenceNs = 0;
    peer.unansweredNs = 0;
    peer.answeredNs = nowNs;
    peer.relayedFromNs = nowNs - timeoutNs;
    if (!peer.crashed && !stopped) {
      redialer.add(member);
    }
    if (dialsFirst(member.incarnation(), peer)) {
      network.connect(member);
    }
    leasedUntilNs = nowNs;
    onChange(peer);
  }

  /**
   * Of two new members only the lower incarnation dials at once, so that they make one connection.
   * The other dials at its next tick if there is still none. In a large group, whose handshakes
   * take longer than that, it waits until it would replace a connection.
   */
  private boolean dialsFirst(long incarnation, Peer peer) {
    return peer.handshakeDone || network.self().incarnation() < incarnation;
  }

  /** Stops watching a member that has been dropped, and tells it so, now and whenever it asks. */
  public synchronized void drop(PeerAddress member, String cause) {
    Peer peer = peer(member.incarnation());
    peer.dropCause = cause;
    peer.state = PeerState.DROPPED;
    redialer.remove(member.incarnation());
    if (peer.crashed) {
      peers.remove(member.incarnation());
    } else {
      network.sendHeartbeat(member.incarnation(), Encoder.of(Heartbeat.EVICTED).putString(cause));
    }
    onChange(peer);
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
      onChange(peer);
    }
    return peer.crashed || nowNs - peer.answeredNs >= Math.max(timeoutNs, peer.timeoutNs);
  }

  /** Notes that a member has said that it will never act again. */
  public synchronized void onGone(PeerAddress member) {
    onCrashed(member.incarnation());
  }

  private void onCrashed(long incarnation) {
    Peer peer = peer(incarnation);
    if (!peer.crashed) {
      peer.crashed = true;
      redialer.remove(incarnation);
      onChange(peer);
    }
  }

  /** Notes that frames cannot reach a member, though heartbeats may. */
  public synchronized void onLinkBroken(PeerAddress member) {
    onLinkBroken(peer(member.incarnation()));
  }

  private void onLinkBroken(Peer peer) {
    if (peer.state == PeerState.MEMBER) {
      peer.state = PeerState.LINK_BROKEN;
      onChange(peer);
    }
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
    ticks++;
    if (peers.values().removeIf(peer -> isForgettable(peer, nowNs))) {
      onChange();
    }
    if (!stopped) {
      relay.tick(nowNs);
    }
    redialer.onNewInterval();
    for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
      Peer peer = entry.getValue();
      peer.isAwaited |= (entry.getKey() + ticks) % INTERVALS_PER_KEEP_ALIVE == 0;
      boolean pings = needsPing(peer, nowNs);
      long redialNs = Math.max(timeoutNs / REDIALS_PER_TIMEOUT, 3 * intervalNs);
      long unansweredNs = peer.unansweredNs + (pings ? ranNs : 0);
      boolean redials = unansweredNs / redialNs > peer.unansweredNs / redialNs;
      peer.unansweredNs = unansweredNs;
      peer.silenceNs += ranNs;
      if (peer.unreachable != isUnreachable(peer)) {
        onChange(peer);
      }
      if (peer.connected && pings) {
        ping(entry.getKey(), peer, nowNs);
      }
      if (redials) {
        redialer.replace(entry.getKey());
      } else if (!peer.connected && (!relay.isInUse() || dialsFirst(entry.getKey(), peer))) {
        redialer.dial(entry.getKey());
      }
    }
    findFirstExpiry(nowNs);
  }

  private boolean needsPing(Peer peer, long nowNs) {
    return !relay.isInUse()
        || peer.isWatchedDirectly()
        || nowNs - peer.relayedFromNs > (long) (MAX_RELAYED_AGE_IN_INTERVALS * intervalNs);
  }

  @Override
  public synchronized void onConnected(long incarnation, long nowNs) {
    Peer peer = peer(incarnation);
    peer.connected = true;
    // This PING precedes any PONG, so whoever has a lease from this rank has also given it one.
    ping(incarnation, peer, nowNs);
    onChange(peer);
  }

  @Override
  public synchronized void onDisconnected(long incarnation, long nowNs) {
    Peer peer = peers.get(incarnation);
    if (peer != null) {
      redialer.onDisconnected(incarnation);
      if (peer.connected) {
        peer.connected = false;
        onChange(peer);
      }
    }
  }

  @Override
  public synchronized void onRefused(long incarnation, long nowNs) {
    Peer peer = peers.get(incarnation);
    if (peer != null && isLeased(peer, nowNs)) {
      onCrashed(incarnation);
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
      case LINK_BROKEN -> onLinkBroken(peer);
      case EVICTED -> {
        dropCause = heartbeat.getString(Decoder.MAX_TEXT_BYTES);
        onChange();
      }
      case RELAY_PING -> relay.onPing(incarnation, heartbeat, nowNs);
      case RELAY_PONG -> relay.onPong(incarnation, heartbeat);
    }
  }

  private void onPong(Peer peer, long sentNs, long nowNs) {
    if (!peer.handshakeDone) {
      peer.handshakeDone = true;
      peer.leaseFromNs = sentNs;
      onChange(peer);
    }
    peer.isAwaited = false;
    onLease(peer, sentNs, nowNs);
    onHeard(peer);
  }

  /** Renews a lease, and wakes the node if it may have been waiting for that. */
  private void onLease(Peer peer, long fromNs, long nowNs) {
    boolean hadExpired = !isLeased(peer, nowNs);
    if (fromNs - peer.leaseFromNs > 0) {
      peer.leaseFromNs = fromNs;
      leasesChanged = true;
    }
    if (hadExpired) {
      network.signal();
    }
  }

  private void onHeard(Peer peer) {
    peer.silenceNs = 0;
    peer.unansweredNs = 0;
    if (peer.unreachable != isUnreachable(peer)) {
      onChange(peer);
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

  private boolean isUnreachable(Peer peer) {
    return !peer.crashed
        && peer.isMember()
        && (peer.state != PeerState.MEMBER || peer.silenceNs > timeoutNs);
  }

  private void onChange(Peer peer) {
    peer.unreachable = isUnreachable(peer);
    onChange();
  }

  /** Wakes the node. What it asks for is worked out only then, since changes come in bursts. */
  private void onChange() {
    health = null;
    leasesChanged = true;
    network.signal();
  }

  private synchronized void findFirstExpiry(long nowNs) {
    long leftNs = Durations.FOREVER_NS;
    for (Peer peer : peers.values()) {
      if (peer.isMember() && !peer.crashed) {
        leftNs = Math.min(leftNs, peer.handshakeDone ? peer.leaseFromNs + timeoutNs - nowNs : -1);
      }
    }
    leasedUntilNs = nowNs + leftNs;
    leasesChanged = false;
  }

  private synchronized Health collectHealth() {
    Health next =
        new Health(new HashSet<>(), new HashSet<>(), new HashSet<>(), new HashSet<>(), dropCause);
    for (Map.Entry<Long, Peer> entry : peers.entrySet()) {
      Peer peer = entry.getValue();
      if (peer.crashed) {
        next.crashed().add(entry.getKey());
      }
      if (peer.unreachable) {
        next.unreachable().add(entry.getKey());
      }
      if (peer.connected) {
        next.connected().add(entry.getKey());
      }
      if (peer.handshakeDone) {
        next.handshakeDone().add(entry.getKey());
      }
    }
    health = next;
    return next;
  }

  private final class RelayHost implements HeartbeatRelay.Host {
    /** A peer whose own PING has not come could rely on a lease for longer than this rank knows. */
    @Override
    public boolean mayGrant(long incarnation) {
      Peer peer = peers.get(incarnation);
      return !stopped && peer != null && peer.state == PeerState.MEMBER && peer.timeoutNs > 0;
    }

    @Override
    public void grant(long incarnation, long nowNs) {
      peer(incarnation).answeredNs = nowNs;
    }

    @Override
    public void onRelayedLease(long incarnation, long fromNs, long nowNs) {
      Peer peer = peer(incarnation);
      peer.relayedFromNs = fromNs;
      if (peer.handshakeDone) {
        onLease(peer, fromNs, nowNs);
      }
      if (!peer.isWatchedDirectly()) {
        onHeard(peer);
      }
    }

    @Override
    public void send(long incarnation, Encoder heartbeat) {
      network.sendHeartbeat(incarnation, heartbeat);
    }
  }
}
