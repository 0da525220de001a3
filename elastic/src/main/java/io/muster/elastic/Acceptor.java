package io.muster.elastic;

import org.jspecify.annotations.Nullable;

/** A member's part as an acceptor in one round. */
final class Acceptor {
  private final Round round;

  private long promised;
  private long heardNs;
  private long acceptedBallot;
  private Ballot.@Nullable Proposal accepted;
  private boolean owesAcceptance;

  Acceptor(Round round) {
    this.round = round;
  }

  long promised() {
    return promised;
  }

  /** Returns whether the promised ballot's leader is at work, and ranks below {@code rank}. */
  boolean followsLeaderBelow(int rank, long nowNs) {
    int leader = Ballot.leaderOf(promised);
    return promised > 0
        && leader < rank
        && round.isUsable(leader)
        && nowNs - heardNs < 4 * round.retryNs;
  }

  void onPrepare(int leader, long ballot, long nowNs) {
    // A leader that cannot hear its answers, or a needless second one, would only outbid for ever.
    if (!round.isUsable(leader) || followsLeaderBelow(leader, nowNs) || isOutbid(leader, ballot)) {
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
    round.send(leader, promise.encode(round.message(Round.Kind.PROMISE, ballot)));
  }

  void onAccept(int leader, long ballot, Ballot.Proposal proposal, long nowNs) {
    if (!isOutbid(leader, ballot)) {
      if (ballot > acceptedBallot) {
        round.record(BallotEvent.ACCEPTED, ballot);
      }
      promised = ballot;
      heardNs = nowNs;
      acceptedBallot = ballot;
      accepted = proposal;
      owesAcceptance = true;
      tick(nowNs);
    }
  }

  private boolean isOutbid(int leader, long ballot) {
    if (ballot < promised) {
      round.send(leader, round.message(Round.Kind.NACK, promised));
    }
    return ballot < promised;
  }

  /**
   * Answers an accepted proposal once those it leaves out hold no lease from this rank. They are
   * fenced for good, so that no later ballot can mix this quorum with one that it never met.
   */
  void tick(long nowNs) {
    if (!owesAcceptance || accepted == null) {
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
      owesAcceptance = false;
      round.send(
          Ballot.leaderOf(acceptedBallot), round.message(Round.Kind.ACCEPTED, acceptedBallot));
    }
  }
}
