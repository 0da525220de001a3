package io.muster.elastic;

import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import io.muster.transport.wire.Encoder;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;

/**
 * Decides one round after another, each by single-decree Paxos, with two differences.
 *
 * <ul>
 *   <li>A promise carries the member's {@link RankProgress}, and <em>freezes</em> it: it finishes
 *       no collective until the decision, so that the report stays true.
 *   <li>A proposal needs <em>every</em> member of its {@link Quorum}, which is a majority only of
 *       those not known to have crashed. Leases keep two such quorums from missing each other; see
 *       {@link FailureDetector}.
 * </ul>
 *
 * <p>Every member of a round has voted in the one before or was admitted by it, so nobody is ever
 * more than one decision behind, and any member can repeat that.
 */
public final class Agreement {
  /** The rank that an agreement serves. */
  public interface Host {
    /** Returns where this rank stands. It may finish what it can first, unless it is frozen. */
    RankProgress report();

    /** Takes a decision. If that leaves this rank out, the agreement has ended. */
    void onDecision(Decision decision, long nowNs);

    /** Observes a step of a ballot, once: repeated messages cause no further call. */
    default void onBallot(BallotEvent event, int round, long ballot, int proposer) {}
  }

  private final ControlSender sender;
  private final Liveness liveness;
  private final long failureTimeoutNs;
  private final Host host;

  private @Nullable Decision last;
  private Round round;
  private Acceptor acceptor;
  private long nextReminderNs;

  /** Null while all is well. */
  private @Nullable Proposer proposer;

  /** Starts with a membership that includes this rank, and the decision that made it, if any. */
  public Agreement(
      ControlSender sender,
      Liveness liveness,
      long failureTimeoutNs,
      Membership membership,
      @Nullable Decision last,
      Host host) {
    this.sender = sender;
    this.liveness = liveness;
    this.failureTimeoutNs = failureTimeoutNs;
    this.last = last;
    this.host = host;
    round = new Round(membership, sender, liveness, failureTimeoutNs, host);
    acceptor = new Acceptor(round);
  }

  /** Returns how often control messages are repeated. */
  public static long retryNs(long failureTimeoutNs) {
    return Math.min(failureTimeoutNs / 10, TimeUnit.MILLISECONDS.toNanos(100));
  }

  /** Returns what a process that has not been welcomed yet answers to a member. */
  public static Encoder requestForWelcome() {
    return Round.message(Round.Kind.BEHIND, -1, 0);
  }

  /** Returns whether this rank has reported, and so must finish no collective. */
  public boolean isFrozen() {
    return acceptor.promised() > 0;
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
      startViewChange(nowNs);
      nextReminderNs = nowNs;
    }
  }

  private Proposer startViewChange(long nowNs) {
    if (proposer == null) {
      proposer = new Proposer(round, acceptor, nowNs);
      nextReminderNs = nowNs + reminderIntervalNs();
    }
    return proposer;
  }

  private long reminderIntervalNs() {
    return Math.min(round.membership.intervalToAllNs(round.retryNs), failureTimeoutNs);
  }

  /** Sends the last decision to a member that may lack it. */
  public void repeatDecision(long peer) {
    if (last != null) {
      sender.send(peer, last.encode(Encoder.of(MessageType.DECISION)));
    }
  }

  /** Takes a {@link MessageType#AGREEMENT} message from a member. */
  public void onMessage(int from, Decoder message, long nowNs) {
    Round.Kind kind = message.getEnum(Round.Kind.class);
    int theirRound = message.getInt(-1, Integer.MAX_VALUE);
    long ballot = message.getLong();
    if (theirRound < round.membership.round()) {
      repeatDecision(round.membership.address(from).incarnation());
    } else if (theirRound > round.membership.round()) {
      round.send(from, round.message(Round.Kind.BEHIND, 0));
    } else if (kind != Round.Kind.BEHIND) {
      dispatch(kind, from, ballot, message, nowNs);
    }
  }

  private void dispatch(Round.Kind kind, int from, long ballot, Decoder message, long nowNs) {
    Proposer own = startViewChange(nowNs);
    switch (kind) {
      case PREPARE -> acceptor.onPrepare(from, ballot, nowNs);
      case ACCEPT -> acceptor.onAccept(from, ballot, Ballot.Proposal.decode(message), nowNs);
      case PROMISE -> own.onPromise(from, ballot, Promise.decode(message), nowNs);
      case ACCEPTED -> own.onAccepted(from, ballot);
      case NACK -> own.onNack(ballot);
      case START_VIEW_CHANGE, BEHIND -> {}
    }
  }

  /** Takes a decision that someone has learnt. */
  public void onDecision(Decision decision, long nowNs) {
    if (decision.membership().round() != round.membership.round() + 1) {
      return;
    }
    last = decision;
    proposer = null;
    if (decision.membership().rankOf(sender.self().incarnation()) >= 0) {
      round = new Round(decision.membership(), sender, liveness, failureTimeoutNs, host);
      acceptor = new Acceptor(round);
    }
    host.onDecision(decision, nowNs);
  }

  /** Leads, votes and repeats as needed. Returns whether the round was decided. */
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
        announce(decision.membership(), decision.encode(Encoder.of(MessageType.DECISION)));
        onDecision(decision, nowNs);
        return true;
      }
    } while (!round.loopback.isEmpty());
    if (nowNs - nextReminderNs >= 0) {
      // Besides waking a proposer, this fetches the decision if it was missed.
      nextReminderNs = nowNs + reminderIntervalNs();
      announce(round.membership, round.message(Round.Kind.START_VIEW_CHANGE, 0));
    }
    return false;
  }

  private void announce(Membership membership, Encoder message) {
    for (PeerAddress member : membership.members().values()) {
      if (member.incarnation() != sender.self().incarnation()) {
        sender.send(member.incarnation(), message);
      }
    }
  }
}
