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

/**
 * One instance of the agreement, as its {@link Proposer} and its {@link Acceptor} both see it: who
 * takes part, which of them are alive, and how to send to them.
 */
final class Round {
  /** The messages of the agreement. Each carries its round and a ballot number. */
  enum Kind {
    /** To all: this round must be decided. */
    START_VIEW_CHANGE,
    /** From a proposer: promise this ballot, and report your progress. */
    PREPARE,
    /** The answer to PREPARE. Its body is a {@link Promise}. */
    PROMISE,
    /** The answer to a stale PREPARE or ACCEPT. It carries the higher ballot that was promised. */
    NACK,
    /** From a proposer to its voters. Its body is a {@link Proposal}. */
    ACCEPT,
    /** The answer to ACCEPT. */
    ACCEPTED,
    /** The answer to a message of a later round: send the decision that the sender has missed. */
    BEHIND
  }

  final Membership membership;

  /** This process's rank. */
  final int self;

  final Liveness liveness;
  final Agreement.Host host;
  final long failureTimeoutNs;

  /** How often a request is repeated, since any message may be lost. */
  final long retryNs;

  /** This rank's messages to itself, which {@link Agreement#tick} delivers. */
  final Queue<Encoder> loopback = new ArrayDeque<>();

  private final ControlSender sender;

  Round(
      Membership membership,
      ControlSender sender,
      Liveness liveness,
      long failureTimeoutNs,
      Agreement.Host host) {
    this.membership = membership;
    this.sender = sender;
    this.liveness = liveness;
    this.failureTimeoutNs = failureTimeoutNs;
    this.host = host;
    self = membership.rankOf(sender.self().incarnation());
    retryNs = Agreement.retryNs(failureTimeoutNs);
    assert self >= 0 : "only a member takes part in a round";
  }

  /** Returns the round that follows this one. */
  Round next(Membership nextMembership) {
    assert nextMembership.round() == membership.round() + 1 : "no round is skipped";
    return new Round(nextMembership, sender, liveness, failureTimeoutNs, host);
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

  /** Returns the ranks of the members that are among these incarnations. */
  List<Integer> ranksIn(Set<Long> incarnations) {
    List<Integer> ranks = new ArrayList<>();
    for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
      if (incarnations.contains(member.getValue().incarnation())) {
        ranks.add(member.getKey());
      }
    }
    return ranks;
  }

  /** Returns whether the members that this rank can reach would be a majority. */
  boolean seesMajority() {
    Health health = liveness.health();
    List<Integer> crashed = ranksIn(health.crashed());
    List<Integer> usable = new ArrayList<>(membership.ranks());
    usable.removeAll(crashed);
    usable.removeAll(ranksIn(health.unreachable()));
    return new Quorum(usable, crashed).isMajorityOf(membership);
  }
}
