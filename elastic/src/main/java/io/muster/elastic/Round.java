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
    ALARM,
    PREPARE,
    PROMISE,
    /** "I have promised this higher ballot." */
    OUTBID,
    ACCEPT,
    ACCEPTED,
    /** "I am still in this earlier round." */
    BEHIND
  }

  final Membership roster;
  final int self;
  final Liveness witness;
  final long failureTimeoutNs;

  /** How often what may have been lost is sent again. */
  final long retryNs;

  /** This rank's messages to itself. */
  final Queue<Encoder> loopback = new ArrayDeque<>();

  private final ControlSender post;

  Round(Membership roster, ControlSender post, Liveness witness, long failureTimeoutNs) {
    this.roster = roster;
    this.post = post;
    this.witness = witness;
    this.failureTimeoutNs = failureTimeoutNs;
    self = roster.rankOf(post.self().incarnation());
    retryNs = Agreement.retryNs(failureTimeoutNs);
  }

  static Encoder message(Kind kind, int round, long ballot) {
    return Encoder.of(MessageType.AGREEMENT).putEnum(kind).putInt(round).putLong(ballot);
  }

  Encoder message(Kind kind, long ballot) {
    return message(kind, roster.round(), ballot);
  }

  void send(int rank, Encoder message) {
    if (rank == self) {
      loopback.add(message);
    } else {
      post.send(roster.contact(rank).incarnation(), message);
    }
  }

  boolean isUsable(int rank) {
    return witness.health().isUsable(roster.contact(rank));
  }

  List<Integer> ranksIn(Set<Long> incarnations) {
    List<Integer> ranks = new ArrayList<>();
    for (Map.Entry<Integer, PeerAddress> member : roster.members().entrySet()) {
      if (incarnations.contains(member.getValue().incarnation())) {
        ranks.add(member.getKey());
      }
    }
    return ranks;
  }

  /** Returns whether the members that this rank can reach would be enough. */
  boolean seesMajority() {
    Health health = witness.health();
    List<Integer> crashed = ranksIn(health.crashed());
    List<Integer> usable = new ArrayList<>(roster.ranks());
    usable.removeAll(crashed);
    usable.removeAll(ranksIn(health.unreachable()));
    return new Quorum(usable, crashed).isMajorityOf(roster);
  }
}
