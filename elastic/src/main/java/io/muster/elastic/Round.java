package io.muster.elastic;

import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Encoder;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;

/** What the two roles of one round's agreement share: who is in it, and how to reach them. */
final class Round {
  /** The messages of an agreement. Each carries its round and a ballot number. */
  enum Kind {
    /** "This round must be decided." */
    START_VIEW_CHANGE,
    PREPARE,
    PROMISE,
    /** "I have promised this higher ballot." */
    NACK,
    ACCEPT,
    ACCEPTED,
    /** "I am still in this earlier round." */
    BEHIND
  }

  final Membership membership;
  final int self;
  final Liveness liveness;
  final Agreement.Host host;
  final long failureTimeoutNs;

  /** How often what may have been lost is sent again. */
  final long retryNs;

  /** This rank's messages to itself. */
  final Queue<Encoder> loopback = new ArrayDeque<>();

  private final ControlSender sender;

  Round(
      Membership membership,
      ControlSender sender,
      Liveness liveness,
      long failureTimeoutNs,
      Agreement.Host host) {
    this.host = host;
    this.membership = membership;
    this.sender = sender;
    this.liveness = liveness;
    this.failureTimeoutNs = failureTimeoutNs;
    self = membership.rankOf(sender.self().incarnation());
    retryNs = Agreement.retryNs(failureTimeoutNs);
  }

  static Encoder message(Kind kind, int round, long ballot) {
    return Encoder.of(MessageType.AGREEMENT).putEnum(kind).putInt(round).putLong(ballot);
  }

  Encoder message(Kind kind, long ballot) {
    return message(kind, membership.round(), ballot);
  }

  void send(int rank, Encoder message) {
    if (rank == self) {
      loopback.add(message);
    } else {
      sender.send(membership.address(rank).incarnation(), message);
    }
  }

  void record(BallotEvent event, long ballot) {
    host.onBallot(event, membership.round(), ballot, Ballot.proposerOf(ballot));
  }

  boolean isUsable(int rank) {
    return liveness.health().isUsable(membership.address(rank));
  }

  List<Integer> ranksIn(Set<Long> incarnations) {
    List<Integer> ranks = new ArrayList<>();
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      if (incarnations.contains(member.getValue().incarnation())) {
        ranks.add(member.getKey());
      }
    }
    return ranks;
  }

  /** Returns whether the members that this rank can reach would be enough. */
  boolean seesMajority() {
    Health health = liveness.health();
    List<Integer> crashed = ranksIn(health.crashed());
    List<Integer> usable = new ArrayList<>(membership.ranks());
    usable.removeAll(crashed);
    usable.removeAll(ranksIn(health.unreachable()));
    return new Quorum(usable, crashed).isMajorityOf(membership);
  }
}
