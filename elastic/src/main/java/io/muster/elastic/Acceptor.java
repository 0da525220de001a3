package io.muster.elastic;

import java.util.BitSet;
import org.jspecify.annotations.Nullable;

/**
 * A member's part as a Paxos acceptor in one round.
 *
 * <p>Invariants: the promised ballot only rises, and no lower one is accepted. ACCEPTED is sent
 * only when every member that the quorum leaves out has crashed, or is fenced and holds no lease
 * from this rank.
 */
final class Acceptor {
  /** A proposer that has not repeated its request for this many retry intervals has given up. */
  private static final int RETRIES_OF_SILENCE = 4;

  private final Round round;

  /** The highest ballot that this rank has promised or accepted. */
  private long promised;

  /** When the promised ballot's proposer last sent a request. */
  private long heardNs;

  /** The highest ballot that this rank has accepted. */
  private long acceptedBallot;

  /** What {@link #acceptedBallot} proposed. */
  private @Nullable Proposal accepted;

  /** Whether the last ACCEPT is still unanswered, because a lease has yet to expire. */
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
    return promised != Ballot.NONE
        && proposer < rank
        && round.isUsable(proposer)
        && nowNs - heardNs < RETRIES_OF_SILENCE * round.retryNs;
  }

  void onPrepare(int proposer, long ballot, long nowNs) {
    // Ignore a proposer that cannot hear the answer, and a second one while a lower rank is at
    // work. Either would only pre-empt the others' ballots for ever.
    if (!round.isUsable(proposer)
        || followsProposerBelow(proposer, nowNs)
        || nackIfStale(proposer, ballot)) {
      return;
    }
    // The report comes first: until the promise freezes it, the host may finish a collective.
    RankProgress report = round.host.report();
    if (ballot > promised) {
      round.record(BallotEvent.PROMISED, ballot);
    }
    promise(ballot, nowNs);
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

  void onAccept(int proposer, long ballot, Proposal proposal, long nowNs) {
    assert proposal.quorum().isMajorityOf(round.membership) : "the voters must be a majority";
    if (!nackIfStale(proposer, ballot)) {
      if (ballot > acceptedBallot) {
        round.record(BallotEvent.ACCEPTED, ballot);
      }
      promise(ballot, nowNs);
      acceptedBallot = ballot;
      accepted = proposal;
      owesAccepted = true;
      tick(nowNs);
    }
  }

  private void promise(long ballot, long nowNs) {
    assert ballot >= promised && promised >= acceptedBallot : "ballots only rise";
    promised = ballot;
    heardNs = nowNs;
  }

  /** Returns whether a higher ballot has been promised, and if so tells the proposer which. */
  private boolean nackIfStale(int proposer, long ballot) {
    if (ballot < promised) {
      round.send(proposer, round.message(Round.Kind.NACK, promised));
    }
    return ballot < promised;
  }

  /**
   * Answers an accepted proposal once the members that it leaves out hold no lease from this rank.
   * They stay fenced even if the ballot fails, so that no later ballot can put them in one quorum
   * with this rank.
   */
  void tick(long nowNs) {
    if (!owesAccepted || accepted == null) {
      return;
    }
    BitSet leftOut = accepted.quorum().leftOutOf(round.membership);
    assert !leftOut.get(round.self) : "only voters are asked to accept";
    boolean leasesExpired = true;
    for (int rank = leftOut.nextSetBit(0); rank >= 0; rank = leftOut.nextSetBit(rank + 1)) {
      leasesExpired &= round.liveness.fence(round.membership.address(rank), nowNs);
    }
    if (leasesExpired) {
      owesAccepted = false;
      round.send(
          Ballot.proposerOf(acceptedBallot), round.message(Round.Kind.ACCEPTED, acceptedBallot));
    }
  }
}
