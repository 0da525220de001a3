package io.muster.elastic;

import io.muster.core.internal.Ranks;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Renews the leases between all members of a large group with two heartbeats for each member, where
 * direct heartbeats take two for each pair. It runs under the {@link FailureDetector}'s lock.
 *
 * <p>The lowest member is the <em>relay</em>. Once an interval it sends all a numbered ping, which
 * <em>lists</em> the members that have answered the one before. To answer a ping is to grant a
 * lease to every member that it lists. So three pings in a row bring a rank its leases:
 *
 * <ol>
 *   <li>It answers the first, and notes the time.
 *   <li>The second lists it. So the relay sent that ping after that time, and whoever answers it
 *       grants this rank a lease, later still.
 *   <li>The third lists those who did. Their leases count from the noted time.
 * </ol>
 *
 * <p>Invariant: a relayed lease starts no later than its grantor has granted it, as a direct one
 * does. So it means the same, and the agreement need not know how a lease came. The relay is only
 * an optimization: a lease that it does not renew is renewed directly. {@code
 * HeartbeatRelayModelTest} checks the invariant in every order of events of a small group.
 */
final class HeartbeatRelay {
  /** The failure detector. Peers are incarnations. */
  interface Host {
    boolean mayGrant(long peer);

    void grant(long peer, long nowNs);

    /** Takes a lease from a peer, which starts at {@code fromNs}. */
    void onRelayedLease(long peer, long fromNs, long nowNs);

    void send(long peer, Encoder heartbeat);
  }

  private final long self;
  private final Host host;

  /** Null while the group is too small for a relay. */
  private @Nullable Membership membership;

  /** The incarnation of the relay. */
  private long relay;

  // As the relay: the number of its last ping, and the incarnations that have answered that.
  private long sentNumber;
  private final Set<Long> answeredBy = new HashSet<>();

  /** The number of the last ping that this rank has taken. */
  private long takenNumber;

  /** When this rank answered that ping, if it did. */
  private @Nullable Long answeredNs;

  /** If that ping listed this rank: when it had answered the one before. */
  private @Nullable Long leasesFromNs;

  HeartbeatRelay(long self, Host host) {
    this.self = self;
    this.host = host;
  }

  /** Sets the members, or null for a group that needs no relay. */
  void follow(@Nullable Membership next) {
    membership = next;
    if (next != null && relay != lowestOf(next)) {
      relay = lowestOf(next);
      takenNumber = 0;
      answeredNs = null;
      leasesFromNs = null;
    }
  }

  private static long lowestOf(Membership membership) {
    return membership.address(membership.members().firstKey()).incarnation();
  }

  boolean isInUse() {
    return membership != null;
  }

  /** Sends the next ping, if this rank is the relay. */
  void tick(long nowNs) {
    Membership current = membership;
    if (current == null || relay != self) {
      return;
    }
    // If it listed a member that the voters have fenced, none of them could answer.
    List<Integer> listed =
        answeredBy.stream()
            .filter(peer -> peer == self || host.mayGrant(peer))
            .map(current::rankOf)
            .filter(rank -> rank >= 0)
            .toList();
    answeredBy.clear();
    Encoder ping =
        Encoder.of(Heartbeat.RELAY_PING)
            .putLong(current.epoch())
            .putLong(++sentNumber)
            .putRankSet(Ranks.toBits(listed));
    if (take(current, sentNumber, listed, nowNs)) {
      answeredBy.add(self);
    }
    for (PeerAddress member : current.members().values()) {
      if (member.incarnation() != self) {
        host.send(member.incarnation(), ping);
      }
    }
  }

  /** Takes a {@link Heartbeat#RELAY_PING}. In another epoch its ranks could be other processes. */
  void onPing(long peer, Decoder ping, long nowNs) {
    Membership current = membership;
    if (current != null && peer == relay && ping.getLong() == current.epoch()) {
      long number = ping.getLong();
      List<Integer> listed =
          ping.getRankSet().stream()
              .filter(rank -> current.addressOrNull(rank) != null)
              .boxed()
              .toList();
      if (number > takenNumber && take(current, number, listed, nowNs)) {
        host.send(relay, Encoder.of(Heartbeat.RELAY_PONG).putLong(number));
      }
    }
  }

  /** Takes the leases that a ping proves, and returns whether it has granted those it asks for. */
  private boolean take(Membership current, long number, List<Integer> listed, long nowNs) {
    List<Long> peers = new ArrayList<>();
    for (int rank : listed) {
      peers.add(current.address(rank).incarnation());
    }
    boolean listsSelf = peers.remove(Long.valueOf(self));
    boolean isNext = number == takenNumber + 1;
    Long fromNs = leasesFromNs;
    if (isNext && fromNs != null) {
      peers.forEach(peer -> host.onRelayedLease(peer, fromNs, nowNs));
    }
    takenNumber = number;
    leasesFromNs = isNext && listsSelf ? answeredNs : null;
    boolean answers = peers.stream().allMatch(host::mayGrant);
    if (answers) {
      peers.forEach(peer -> host.grant(peer, nowNs));
    }
    answeredNs = answers ? nowNs : null;
    return answers;
  }

  /** Takes a {@link Heartbeat#RELAY_PONG}. */
  void onPong(long peer, Decoder pong) {
    if (pong.getLong() == sentNumber) {
      answeredBy.add(peer);
    }
  }
}
