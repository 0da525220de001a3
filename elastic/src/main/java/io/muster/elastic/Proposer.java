package io.muster.elastic;

import static java.util.Objects.requireNonNull;

import io.muster.transport.wire.Encoder;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedMap;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * A member's part as a Paxos proposer in one round. It starts a ballot, collects a promise from
 * every member that it can reach, picks a {@link Quorum} among them, and asks that quorum to accept
 * a decision. Any member may propose. Lower ranks try first, so that ballots seldom compete.
 *
 * <p>Invariants: each of its ballots is higher than any it has seen; a ballot proposes one decision
 * at most; and that is the decision of the highest ballot that a voter has accepted, if there is
 * one.
 */
final class Proposer {
  private final Round round;

  /** This rank's acceptor, which sees the ballots of other proposers. */
  private final Acceptor acceptor;

  /** The promises for the current ballot, by rank. */
  private final SortedMap<Integer, Promise> promises = new TreeMap<>();

  /** When each rank last repeated its promise. */
  private final Map<Integer, Long> promisedNs = new HashMap<>();

  /** The ranks that have accepted the current ballot's proposal. */
  private final Set<Integer> acceptedBy = new HashSet<>();

  /** The ballot in progress, or {@link Ballot#NONE}. */
  private long ballot;

  /** What the current ballot proposes. It is null until the promises are in. */
  private @Nullable Proposal proposal;

  /** The highest ballot of any proposer that this rank knows of. */
  private long highestSeen;

  /** When the current PREPARE or ACCEPT is next sent. */
  private long resendNs;

  /** When this rank began to wait for lower ranks to propose. A back-off sets it in the future. */
  private long waitingSinceNs;

  Proposer(Round round, Acceptor acceptor, long nowNs) {
    this.round = round;
    this.acceptor = acceptor;
    waitingSinceNs = nowNs;
  }

  void onPromise(int from, long promisedBallot, Promise promise, long nowNs) {
    if (promisedBallot == ballot && proposal == null) {
      promises.put(from, promise);
      promisedNs.put(from, nowNs);
    }
  }

  void onAccepted(int from, long acceptedBallot) {
    if (acceptedBallot == ballot) {
      acceptedBy.add(from);
    }
  }

  void onNack(long higherBallot) {
    highestSeen = Math.max(highestSeen, higherBallot);
  }

  /** Moves on as far as it can, and returns the decision once every voter has accepted it. */
  @Nullable Decision step(long nowNs) {
    highestSeen = Math.max(highestSeen, acceptor.promised());
    if (proposal != null && acceptedBy.containsAll(proposal.quorum().voters())) {
      return proposal.decision();
    }
    if (ballot != Ballot.NONE && ballot < highestSeen) {
      round.record(BallotEvent.PREEMPTED, ballot);
      abandonBallot();
    } else if (ballot != Ballot.NONE && (!round.seesMajority() || hasLostVoter())) {
      abandonBallot();
    }
    if (ballot == Ballot.NONE && mayStartBallot(nowNs)) {
      startBallot(nowNs);
    }
    if (ballot != Ballot.NONE && proposal == null && hasAllPromises(nowNs)) {
      propose(nowNs);
    }
    if (ballot != Ballot.NONE && nowNs - resendNs >= 0) {
      resendNs = nowNs + round.retryNs;
      sendRequests();
    }
    return null;
  }

  /** Gives each usable lower rank two retry intervals to start a ballot first. */
  private boolean mayStartBallot(long nowNs) {
    if (acceptor.followsProposerBelow(round.self, nowNs) && nowNs - waitingSinceNs > 0) {
      waitingSinceNs = nowNs;
    }
    int ahead = 0;
    for (int rank : round.membership.members().headMap(round.self).keySet()) {
      ahead += round.isUsable(rank) ? 1 : 0;
    }
    return nowNs - waitingSinceNs >= ahead * 2L * round.retryNs && round.seesMajority();
  }

  private void startBallot(long nowNs) {
    ballot = Ballot.above(highestSeen, round.self);
    assert ballot > acceptor.promised() : "a new ballot must outrank all that this rank has seen";
    highestSeen = ballot;
    promises.clear();
    acceptedBy.clear();
    resendNs = nowNs;
    round.record(BallotEvent.STARTED, ballot);
  }

  private void abandonBallot() {
    ballot = Ballot.NONE;
    proposal = null;
  }

  private boolean hasLostVoter() {
    for (int rank : proposal == null ? List.<Integer>of() : proposal.quorum().voters()) {
      if (!round.isUsable(rank) && !acceptedBy.contains(rank)) {
        return true;
      }
    }
    return false;
  }

  /** Forgets stale promises, and returns whether every member that may be alive has a fresh one. */
  private boolean hasAllPromises(long nowNs) {
    // Members behind one partition time out a moment apart, so an old promise may be from one that
    // is cut off. If it became a voter and fenced the rest, it would split the majority's side.
    for (Map.Entry<Integer, Long> promised : promisedNs.entrySet()) {
      if (nowNs - promised.getValue() > round.failureTimeoutNs / 2) {
        promises.remove(promised.getKey());
      }
    }
    Set<Integer> crashed = Quorum.reportedCrashed(promises);
    for (int rank : round.membership.ranks()) {
      if (round.isUsable(rank) && !promises.containsKey(rank) && !crashed.contains(rank)) {
        return false;
      }
    }
    return true;
  }

  private void propose(long nowNs) {
    assert proposal == null : "a ballot proposes once";
    Quorum quorum = Quorum.among(promises);
    if (quorum.suits(round.self, round.membership)) {
      proposal = new Proposal(quorum, decisionFor(quorum));
      resendNs = nowNs;
      round.record(BallotEvent.PROPOSED, ballot);
    } else {
      // Leave the round to a better connected member, which may first have to wait out a lease.
      abandonBallot();
      waitingSinceNs = nowNs + 2 * round.failureTimeoutNs;
    }
  }

  /** Adopts the voters' latest accepted decision, which may have been acted on, or makes one. */
  private Decision decisionFor(Quorum quorum) {
    SortedMap<Integer, RankProgress> reports = new TreeMap<>();
    Decision adopted = null;
    long latest = Ballot.NONE;
    for (int voter : quorum.voters()) {
      Promise promise = requireNonNull(promises.get(voter));
      reports.put(voter, promise.report());
      if (promise.acceptedBallot() > latest) {
        latest = promise.acceptedBallot();
        adopted = promise.accepted();
      }
    }
    return adopted != null ? adopted : DecisionRule.decide(round.membership, reports);
  }

  /** Sends PREPARE or ACCEPT. Those who have answered get it too: it shows that this rank lives. */
  private void sendRequests() {
    Encoder message =
        proposal == null
            ? round.message(Round.Kind.PREPARE, ballot)
            : proposal.encode(round.message(Round.Kind.ACCEPT, ballot));
    for (int rank : proposal == null ? round.membership.ranks() : proposal.quorum().voters()) {
      round.send(rank, message);
    }
  }
}
