package io.muster.elastic;

import io.muster.transport.wire.Encoder;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** A member's part as a proposer in one round. Any member may lead; lower ranks try first. */
final class Proposer {
  private final Round round;
  private final Acceptor acceptor;

  private @Nullable Ballot ballot;
  private long highestSeen;
  private long resendNs;

  /**
   * From when this rank counts its turn: the alarm, the last sign of a lower proposer, or a
   * back-off.
   */
  private long backOffFromNs;

  Proposer(Round round, Acceptor acceptor, long nowNs) {
    this.round = round;
    this.acceptor = acceptor;
    backOffFromNs = nowNs;
  }

  void onPromise(int from, long number, Promise promise, long nowNs) {
    if (ballot != null && ballot.number == number && ballot.proposal == null) {
      ballot.onPromise(from, promise, nowNs);
    }
  }

  void onAccepted(int from, long number) {
    if (ballot != null && ballot.number == number) {
      ballot.acceptances.add(from);
    }
  }

  void onNack(long number) {
    highestSeen = Math.max(highestSeen, number);
  }

  /** Moves on as far as it can, and returns the decision once every voter has accepted it. */
  @Nullable Decision step(long nowNs) {
    highestSeen = Math.max(highestSeen, acceptor.promised());
    Ballot own = ballot;
    if (own != null
        && own.proposal != null
        && own.acceptances.containsAll(own.proposal.quorum().voters())) {
      return own.proposal.decision();
    }
    if (own != null && own.number < highestSeen) {
      round.record(BallotEvent.PREEMPTED, own.number);
      own = null;
    } else if (own != null && (!round.seesMajority() || hasLostVoter(own))) {
      own = null;
    }
    if (own == null && mayStartBallot(nowNs)) {
      own = new Ballot(highestSeen, round.self);
      highestSeen = own.number;
      round.record(BallotEvent.STARTED, own.number);
      resendNs = nowNs;
    }
    ballot = own;
    if (own != null && own.proposal == null) {
      // Members behind one partition time out a moment apart. To go on with some of them and have
      // those fence the rest would split the side that has the majority.
      own.forgetBefore(nowNs - round.failureTimeoutNs / 2);
      if (awaitedPromises(own).isEmpty()) {
        propose(own, nowNs);
      }
    }
    if (ballot != null && nowNs - resendNs >= 0) {
      resendNs = nowNs + round.retryNs;
      ask(ballot);
    }
    return null;
  }

  private boolean mayStartBallot(long nowNs) {
    if (acceptor.followsProposerBelow(round.self, nowNs) && nowNs - backOffFromNs > 0) {
      backOffFromNs = nowNs;
    }
    int ahead = 0;
    for (int rank : round.membership.members().headMap(round.self).keySet()) {
      ahead += round.isUsable(rank) ? 1 : 0;
    }
    return nowNs - backOffFromNs >= ahead * 2L * round.retryNs && round.seesMajority();
  }

  private boolean hasLostVoter(Ballot own) {
    for (int rank : own.proposal == null ? List.<Integer>of() : own.proposal.quorum().voters()) {
      if (!round.isUsable(rank) && !own.acceptances.contains(rank)) {
        return true;
      }
    }
    return false;
  }

  private List<Integer> awaitedPromises(Ballot own) {
    List<Integer> awaited = new ArrayList<>();
    Set<Integer> crashed = Quorum.reportedCrashed(own.promises);
    for (int rank : round.membership.ranks()) {
      if (round.isUsable(rank) && !own.promises.containsKey(rank) && !crashed.contains(rank)) {
        awaited.add(rank);
      }
    }
    return awaited;
  }

  private void propose(Ballot own, long nowNs) {
    Quorum quorum = Quorum.among(own.promises);
    if (quorum.voters().contains(round.self) && quorum.isMajorityOf(round.membership)) {
      own.proposal = new Ballot.Proposal(quorum, own.decisionFor(quorum, round.membership));
      round.record(BallotEvent.PROPOSED, own.number);
      resendNs = nowNs;
    } else {
      // A better connected member may do it. That can take a lease's time.
      ballot = null;
      backOffFromNs = nowNs + 2 * round.failureTimeoutNs;
    }
  }

  /** Asks everyone again, which also tells those who have answered that this proposer lives. */
  private void ask(Ballot own) {
    Ballot.Proposal proposal = own.proposal;
    Encoder message =
        proposal == null
            ? round.message(Round.Kind.PREPARE, own.number)
            : proposal.encode(round.message(Round.Kind.ACCEPT, own.number));
    for (int rank : proposal == null ? round.membership.ranks() : proposal.quorum().voters()) {
      round.send(rank, message);
    }
  }
}
