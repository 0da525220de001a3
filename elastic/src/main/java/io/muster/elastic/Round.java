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
import org.jspecify.annotations.Nullable;

/**
 * One instance of the agreement, as its {@link Proposer} and its {@link Acceptor} both see it: who
 * takes part, which of them are alive, and how to send to them.
 */
final class Round {
  /** The messages of the agreement. Each carries its round and a ballot number. */
  enum Kind {
    /** To the proposers: this round must be decided. */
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

  /** For each so many members, a proposer waits one more interval before it repeats a request. */
  private static final int MEMBERS_PER_RETRY_INTERVAL = 64;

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

  /** The health from which {@link #seesMajority} was worked out. */
  private @Nullable Health lastHealth;

  private boolean seesMajority;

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
    long scale = Math.ceilDiv(membership.members().size(), MEMBERS_PER_RETRY_INTERVAL);
    retryNs = Math.min(scale * Agreement.retryNs(failureTimeoutNs), failureTimeoutNs / 10);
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
    for (long incarnation : incarnations) {
      if (membership.rankOf(incarnation) >= 0) {
        ranks.add(membership.rankOf(incarnation));
      }
    }
    ranks.sort(null);
    return ranks;
  }

  /** Returns whether the members that this rank can reach would be a majority. */
  @SuppressWarnings("ReferenceEquality")
  boolean seesMajority() {
    Health health = liveness.health();
    if (health != lastHealth) {
      lastHealth = health;
      List<Integer> usable = new ArrayList<>();
      for (Map.Entry<Integer, PeerAddress> member : membership.members().entrySet()) {
        if (health.isUsable(member.getValue())) {
          usable.add(member.getKey());
        }
      }
      seesMajority = new Quorum(usable, ranksIn(health.crashed())).isMajorityOf(membership);
    }
    return seesMajority;
  }
}
