package io.muster.elastic;

import org.jspecify.annotations.Nullable;

/** A member's part as an acceptor in one round. */
final class Acceptor {
  private final Round round;

  private long promised;
  private long heardNs;
  private long acceptedBallot;
  private Ballot.@Nullable Proposal accepted;
  private boolean owesAccepted;

  Acceptor(Round round) {
    this.round = round;
  }

  long promised() {
    return promised;
  }

  /** Returns whether the promised ballot's proposer is at work, and ranks below {@code rank}. */
  boolean followsProposerBelow(int rank, long nowNs) {
    int proposer = Ballot.proposerOf(promised);
    return promised > 0
        && proposer < rank
        && round.isUsable(proposer)
        && nowNs - heardNs < 4 * round.retryNs;
  }

  void onPrepare(int proposer, long ballot, long nowNs) {
    // A proposer that cannot hear its answers, or a needless second one, would only outbid for
    // ever.
    if (!round.isUsable(proposer)
        || followsProposerBelow(proposer, nowNs)
        || nackIfStale(proposer, ballot)) {
      return;
    }
    RankProgress report = round.host.report();
    if (ballot > promised) {
      round.record(BallotEvent.PROMISED, ballot);
    }
    promised = ballot;
    heardNs = nowNs;
    Health health = round.liveness.health();
    Promise promise =
        new Promise(
            acceptedBallot,
            accepted == null ? null : accepted.decision(),
            round.ranksIn(health.crashed()),
            round.ranksIn(health.unreachable()),
            report);
    round.send(proposer, promise.encode(round.message(Round.Kind.PROMISE, ballot)));
  }

  void onAccept(int proposer, long ballot, Ballot.Proposal proposal, long nowNs) {
    if (!nackIfStale(proposer, ballot)) {
      if (ballot > acceptedBallot) {
        round.record(BallotEvent.ACCEPTED, ballot);
      }
      promised = ballot;
      heardNs = nowNs;
      acceptedBallot = ballot;
      accepted = proposal;
      owesAccepted = true;
      tick(nowNs);
    }
  }

  private boolean nackIfStale(int proposer, long ballot) {
    if (ballot < promised) {
      round.send(proposer, round.message(Round.Kind.NACK, promised));
    }
    return ballot < promised;
  }

  /**
   * Answers an accepted proposal once those it leaves out hold no lease from this rank. They are
   * fenced for good, so that no later ballot can mix this quorum with one that it never met.
   */
  void tick(long nowNs) {
    if (!owesAccepted || accepted == null) {
      return;
    }
    boolean leasesOver = true;
    for (int rank : round.membership.ranks()) {
      if (!accepted.quorum().voters().contains(rank)
          && !accepted.quorum().crashed().contains(rank)) {
        leasesOver &= round.liveness.fence(round.membership.address(rank), nowNs);
      }
    }
    if (leasesOver) {
      owesAccepted = false;
      round.send(
          Ballot.proposerOf(acceptedBallot), round.message(Round.Kind.ACCEPTED, acceptedBallot));
    }
  }
}
