package io.muster.elastic;

import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import io.muster.transport.wire.WireException;
import java.util.Arrays;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * One rank's part in deciding a group's rounds, one after another. Each round is single-decree
 * Paxos, in which every member is both {@link Proposer} and {@link Acceptor}, with two differences.
 *
 * <ul>
 *   <li>A promise carries the member's {@link RankProgress}, and <em>freezes</em> the member: it
 *       finishes no collective until the decision, so that its report stays true.
 *   <li>A proposal needs <em>every</em> voter of its {@link Quorum}, which is a majority only of
 *       the members not known to have crashed. Leases keep two such quorums from missing each
 *       other; see {@link FailureDetector}.
 * </ul>
 *
 * <p>Invariants: all ranks that learn a round's decision learn the same one. Every member of a
 * round has voted in the one before or was admitted by it, so nobody is ever more than one decision
 * behind, and any member can send the decision that another lacks.
 */
public final class Agreement {
  /** The rank that an agreement serves. */
  public interface Host {
    /** Returns this rank's progress. Unless it is frozen, it may first finish what it can. */
    RankProgress report();

    /** Takes a decision. If that leaves this rank out, the agreement has ended. */
    void onDecision(Decision decision, long nowNs);

    /** Observes a step of a ballot, once: repeated messages cause no further call. */
    default void onBallot(BallotEvent event, int round, long ballot, int proposer) {}
  }

  /** How many of the lowest usable members are the first to be asked for a decision. */
  private static final int FIRST_PROPOSERS = 8;

  private final ControlSender sender;

  /** The latest decision. It is null in a group's first round. */
  private @Nullable Decision last;

  private Round round;
  private Acceptor acceptor;

  /** Null until some member asks for this round to be decided. */
  private @Nullable Proposer proposer;

  /** When START_VIEW_CHANGE is next sent to all. */
  private long nextReminderNs;

  /** Whether this rank has asked for the decision, and has yet to tell the first proposers. */
  private boolean mustAskProposers;

  /** Starts with a membership that includes this rank, and the decision that made it, if any. */
  public Agreement(
      ControlSender sender,
      Liveness liveness,
      long failureTimeoutNs,
      Membership membership,
      @Nullable Decision last,
      Host host) {
    this.sender = sender;
    this.last = last;
    round = new Round(membership, sender, liveness, failureTimeoutNs, host);
    acceptor = new Acceptor(round);
  }

  /** Returns how often control messages are repeated. */
  public static long retryNs(long failureTimeoutNs) {
    return Math.min(failureTimeoutNs / 10, TimeUnit.MILLISECONDS.toNanos(100));
  }

  /** Returns the pause for a message that each member sends to all. It grows with the wait. */
  public static long retryNs(long failureTimeoutNs, long waitedNs) {
    return Math.clamp(waitedNs / 4, retryNs(failureTimeoutNs), failureTimeoutNs / 10);
  }

  /**
   * Returns the message with which a joiner asks a member for its welcome: the decision that has
   * admitted it.
   */
  public static Encoder requestForWelcome() {
    return Round.message(Round.Kind.BEHIND, -1, Ballot.NONE);
  }

  /** Returns whether this rank has promised a ballot, and so must finish no collective. */
  public boolean isFrozen() {
    return acceptor.promised() != Ballot.NONE;
  }

  /** Returns whether this round is being decided. */
  public boolean isUnderWay() {
    return proposer != null;
  }

  /** Returns whether the members that this rank can reach are enough to decide. */
  public boolean seesMajority() {
    return round.seesMajority();
  }

  /** Asks for this round to be decided. */
  public void requestDecision(long nowNs) {
    if (proposer == null) {
      proposer = new Proposer(round, acceptor, nowNs);
      nextReminderNs = nowNs + reminderIntervalNs();
      mustAskProposers = true;
    }
  }

  /** It grows with the group, because a large one that is slow would otherwise be made slower. */
  private long reminderIntervalNs() {
    long scale = Math.ceilDiv(round.membership.members().size(), FIRST_PROPOSERS);
    return Math.min(scale * retryNs(round.failureTimeoutNs), round.failureTimeoutNs);
  }

  /** Sends the last decision to a member that may lack it. */
  public void repeatDecision(long peer) {
    if (last != null) {
      boolean isNew = last.admitted().contains(last.membership().rankOf(peer));
      sender.send(peer, isNew ? last.toWelcome() : last.toMessage());
    }
  }

  /** Takes a {@link MessageType#AGREEMENT} message from the member with this rank. */
  public void onMessage(int from, Decoder message, long nowNs) {
    Round.Kind kind = message.getEnum(Round.Kind.class);
    int theirRound = message.getInt(-1, Integer.MAX_VALUE);
    long ballot = message.getLong();
    if (theirRound < round.membership.round()) {
      repeatDecision(round.membership.address(from).incarnation());
    } else if (theirRound > round.membership.round()) {
      round.send(from, round.message(Round.Kind.BEHIND, Ballot.NONE));
    } else if (kind != Round.Kind.BEHIND) {
      dispatch(kind, from, ballot, message, nowNs);
    }
  }

  private void dispatch(Round.Kind kind, int from, long ballot, Decoder message, long nowNs) {
    boolean isRequest = kind == Round.Kind.PREPARE || kind == Round.Kind.ACCEPT;
    boolean isOwnedBySender = ballot > Ballot.NONE && Ballot.proposerOf(ballot) == from;
    require(isOwnedBySender || !isRequest, "ballot");
    require(ballot <= Ballot.MAX || from == round.self, "ballot");
    if (proposer == null) {
      proposer = new Proposer(round, acceptor, nowNs);
      nextReminderNs = nowNs + reminderIntervalNs();
    }
    switch (kind) {
      case PREPARE -> acceptor.onPrepare(from, ballot, nowNs);
      case ACCEPT ->
          acceptor.onAccept(
              from, ballot, checked(Proposal.decode(message, round.membership)), nowNs);
      case PROMISE ->
          proposer.onPromise(
              from, ballot, checked(Promise.decode(message, round.membership)), nowNs);
      case ACCEPTED -> proposer.onAccepted(from, ballot);
      case NACK -> proposer.onNack(ballot);
      case START_VIEW_CHANGE, BEHIND -> {}
    }
  }

  /** Refuses what no correct member sends, so that the acceptor and the proposer can rely on it. */
  private Proposal checked(Proposal proposal) {
    require(proposal.quorum().suits(round.self, round.membership), "quorum");
    require(endsThisRound(proposal.decision()), "decision");
    return proposal;
  }

  private Promise checked(Promise promise) {
    require(promise.accepted() == null || endsThisRound(promise.accepted()), "decision");
    require(promise.report().firstUnfinished() >= 0, "sequence number");
    return promise;
  }

  private static void require(boolean wellFormed, String part) {
    if (!wellFormed) {
      throw new WireException("a " + part + " that its round cannot have");
    }
  }

  private boolean endsThisRound(Decision decision) {
    return decision.membership().round() == round.membership.round() + 1;
  }

  /** Takes a {@link MessageType#DECISION} message. One of any other round is ignored. */
  public void onDecision(Decoder message, long nowNs) {
    int nextRound = message.getInt(1, Integer.MAX_VALUE);
    if (nextRound == round.membership.round() + 1) {
      Decision decision = Decision.decode(message, round.membership::addressOrNull);
      require(endsThisRound(decision), "decision");
      learn(decision, nowNs);
    } else {
      assert nextRound != round.membership.round() || repeatsLastDecision(message)
          : "a round is decided once, but here is another decision after " + last;
    }
  }

  /** The addresses of old members are no part of the message, so any will do for those. */
  private boolean repeatsLastDecision(Decoder message) {
    Encoder repeated = Decision.decode(message, _ -> sender.self()).toMessage();
    return last != null && Arrays.equals(last.toMessage().toByteArray(), repeated.toByteArray());
  }

  private void learn(Decision decision, long nowNs) {
    last = decision;
    proposer = null;
    mustAskProposers = false;
    if (decision.membership().rankOf(sender.self().incarnation()) >= 0) {
      round = round.next(decision.membership());
      acceptor = new Acceptor(round);
    }
    round.host.onDecision(decision, nowNs);
  }

  /** Proposes, accepts and repeats messages as needed. Returns whether that decided the round. */
  public boolean tick(long nowNs) {
    Proposer own = proposer;
    if (own == null) {
      return false;
    }
    acceptor.tick(nowNs);
    do {
      for (Encoder next; (next = round.loopback.poll()) != null; ) {
        Decoder message = new Decoder(next.toByteArray());
        var _ = message.getEnum(MessageType.class);
        onMessage(round.self, message, nowNs);
      }
      Decision decision = own.step(nowNs);
      if (decision != null) {
        assert isFrozen() && endsThisRound(decision) : "a proposer votes for what it decides";
        announce(decision);
        learn(decision, nowNs);
        return true;
      }
    } while (!round.loopback.isEmpty());
    if (nowNs - nextReminderNs >= 0 && !acceptor.followsProposerBelow(round.self, nowNs)) {
      nextReminderNs = nowNs + reminderIntervalNs();
      askForDecision(Integer.MAX_VALUE);
    } else if (mustAskProposers) {
      askForDecision(FIRST_PROPOSERS);
    }
    mustAskProposers = false;
    return false;
  }

  /**
   * Wakes the proposers of the lowest members, until it has passed so many usable ones. A member
   * that is already in the next round answers with the decision that this rank has missed.
   */
  private void askForDecision(int proposers) {
    Encoder message = round.message(Round.Kind.START_VIEW_CHANGE, Ballot.NONE);
    int asked = 0;
    for (int rank : round.membership.members().keySet()) {
      if (rank != round.self && asked < proposers) {
        round.send(rank, message);
        asked += round.isUsable(rank) ? 1 : 0;
      }
    }
  }

  private void announce(Decision decision) {
    Encoder message = decision.toMessage();
    for (PeerAddress member : decision.membership().members().values()) {
      long peer = member.incarnation();
      if (peer != sender.self().incarnation()) {
        sender.send(peer, round.membership.rankOf(peer) < 0 ? decision.toWelcome() : message);
      }
    }
  }
}
