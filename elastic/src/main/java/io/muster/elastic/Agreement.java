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

  private final ControlSender sender;

  /** The latest decision. It is null in a group's first round. */
  private @Nullable Decision last;

  private Round round;
  private Acceptor acceptor;

  /** Null until some member asks for this round to be decided. */
  private @Nullable Proposer proposer;

  /** When START_VIEW_CHANGE is next sent to all. */
  private long nextReminderNs;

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
      nextReminderNs = nowNs;
    }
  }

  private long reminderIntervalNs() {
    return Math.min(round.membership.intervalToAllNs(round.retryNs), round.failureTimeoutNs);
  }

  /** Sends the last decision to a member that may lack it. */
  public void repeatDecision(long peer) {
    if (last != null) {
      sender.send(peer, last.toMessage());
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
      nextReminderNs = nowNs + reminderIntervalNs(); // Another member has told all.
    }
    switch (kind) {
      case PREPARE -> acceptor.onPrepare(from, ballot, nowNs);
      case ACCEPT -> acceptor.onAccept(from, ballot, checked(Proposal.decode(message)), nowNs);
      case PROMISE -> proposer.onPromise(from, ballot, checked(Promise.decode(message)), nowNs);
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

  /** Takes a decision that some rank has learnt. One of any other round is ignored. */
  public void onDecision(Decision decision, long nowNs) {
    assert last == null
            || last.membership().round() != decision.membership().round()
            || Arrays.equals(last.toMessage().toByteArray(), decision.toMessage().toByteArray())
        : "a round is decided once, but here is " + decision + " after " + last;
    if (!endsThisRound(decision)) {
      return;
    }
    last = decision;
    proposer = null;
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
        sendToOthers(decision.membership(), decision.toMessage());
        onDecision(decision, nowNs);
        return true;
      }
    } while (!round.loopback.isEmpty());
    if (nowNs - nextReminderNs >= 0) {
      // This wakes the other proposers. A member that is already in the next round answers it with
      // the decision that this rank has missed.
      nextReminderNs = nowNs + reminderIntervalNs();
      sendToOthers(round.membership, round.message(Round.Kind.START_VIEW_CHANGE, Ballot.NONE));
    }
    return false;
  }

  private void sendToOthers(Membership membership, Encoder message) {
    for (PeerAddress member : membership.members().values()) {
      if (member.incarnation() != sender.self().incarnation()) {
        sender.send(member.incarnation(), message);
      }
    }
  }
}
