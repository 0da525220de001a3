package io.muster.group.node;

import io.muster.core.RevokedException;
import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.Agreement;
import io.muster.elastic.Decision;
import io.muster.elastic.JoinRequests;
import io.muster.elastic.Liveness;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.elastic.MismatchDetector;
import io.muster.elastic.RankProgress;
import io.muster.elastic.Revocation;
import io.muster.p2p.Transfer;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One group as this rank runs it: its collectives and messages, and its own agreement. */
abstract class Group implements GroupOperations, Agreement.Host {
  static final String NO_MAJORITY = "it could not reach most of the group by its deadline";

  /** An agreement takes at most a silence and a lease for each failure. This allows for three. */
  private static final int PATIENCE_IN_FAILURE_TIMEOUTS = 6;

  private static final int MAX_CYCLES_BEFORE_REPORT = 32;

  /** What tells one group from another. The name is empty for the top group. */
  record Identity(long id, String name, int depth) {}

  final NodeContext base;
  final long id;
  final String name;
  final int depth;
  final int rank;
  final ControlSender post;
  final Liveness witness;
  final JoinRequests door;
  final GroupCounters tally;
  final GroupLanes lanes;
  final RevocationState revocations;
  final Sequencer sequencer;
  final Agreement agreement;
  final LeaveProtocol exit;
  final List<Subgroup> children = new ArrayList<>();
  boolean throwsOnFailure;

  private final MismatchDetector notices;
  private final LeavingPeers departures;
  private Membership roster;
  private Supplier<RuntimeException> refusal =
      () -> new IllegalStateException("The group is closed. Connect or make a new one.");

  /** The last collective that was found past its deadline, and when that was. */
  private long overdueSequence = -1;

  private long overdueSinceNs;

  Group(
      NodeContext base,
      Identity identity,
      ControlSender post,
      Liveness witness,
      Membership roster,
      @Nullable Decision welcome) {
    this.base = base;
    this.post = post;
    this.witness = witness;
    this.roster = roster;
    id = identity.id;
    name = identity.name;
    depth = identity.depth;
    rank = roster.rankOf(post.self().incarnation());
    door = new JoinRequests(base.network(), base.detector());
    tally = new GroupCounters(base, name, rank);
    lanes = new GroupLanes(base.links(), id, roster, rank, tally.traffic);
    revocations = new RevocationState(this);
    sequencer = new Sequencer(this, roster, welcome);
    notices = new MismatchDetector(post);
    departures = new LeavingPeers(post, lanes);
    exit = new LeaveProtocol(base, this);
    agreement =
        new Agreement(post, witness, base.settings().failureTimeoutNs(), roster, welcome, this);
  }

  /** Returns the top group. */
  abstract RootGroup top();

  /** A member has said that it will never act in this group again. */
  abstract void onGone(PeerAddress member, long nowNs);

  /** No peer needs this rank any more. */
  abstract void onLeft();

  /** Returns the members of the latest round. */
  final Membership roster() {
    return roster;
  }

  /** Throws unless operations may be started. */
  final void requireOpen() {
    if (!exit.isStaying()) {
      throw refusal.get();
    }
  }

  @Override
  public void submit(Operation<?> operation) {
    requireOpen();
    Operation<?> own = ByteExchange.unwrap(operation);
    tally.onStart(own);
    if (own instanceof CollectiveOp collective) {
      sequencer.submit(collective);
    } else if (revocations.isRevokedOrWanted()) {
      own.fail(revocations.failure());
    } else {
      lanes.messenger().post((Transfer) own);
      if (!own.isStamped()) {
        own.stamp(base.clock().getAsLong());
      }
    }
  }

  @Override
  public final Operation<Boolean> revoke(String reason) {
    requireOpen();
    return revocations.revoke(
        "Rank %d revoked %s (%s). Call resume() on that group, on all its members."
            .formatted(
                rank, name.isEmpty() ? "the group" : name, FlightRecorder.abbreviate(reason)),
        base.clock().getAsLong());
  }

  @Override
  public final Operation<GroupOperations> subgroup(
      List<Integer> ranks, @Nullable Boolean throwing) {
    requireOpen();
    Operation<GroupOperations> making = new Operation<>() {};
    CollectiveOp fence = CollectiveOp.fence();
    fence.whenDone(
        () -> {
          RuntimeException failure = fence.failure();
          if (failure != null || revocations.isRevokedOrWanted()) {
            making.fail(failure != null ? failure : revocations.failure());
          } else {
            Subgroup child = top().subgroups.claim(this, ranks);
            child.throwsOnFailure = throwing != null ? throwing : throwsOnFailure;
            making.succeed(child);
          }
        });
    sequencer.submit(fence);
    return making;
  }

  @Override
  public final Operation<Boolean> leave() {
    exit.begin();
    return exit.leaving;
  }

  /** Runs one duty cycle of the data path, short of flushing the links. */
  final int doWork() {
    // While collectives stand still, their frames must not stand in the way of messages.
    boolean still = agreement.isFrozen() || revocations.wanted() != null;
    return (still ? 0 : sequencer.doWork()) + lanes.messenger().doWork(still || sequencer.isIdle());
  }

  void onMessage(long peer, MessageType topic, Decoder message, long nowNs) {
    int from = roster.rankOf(peer);
    if (topic == MessageType.DECISION) {
      agreement.onDecision(Decision.decode(message), nowNs); // Its sender may be new to this rank.
    } else if (from >= 0) {
      switch (topic) {
        case AGREEMENT -> agreement.onMessage(from, message, nowNs);
        case NOTICE -> notices.onMessage(peer, message);
        case LEAVING -> departures.onLeaving(roster.contact(from), message);
        case PASSED -> exit.onPassed(roster.contact(from));
        case GONE -> onGone(roster.contact(from), nowNs);
        default -> {}
      }
    }
  }

  /**
   * Minds deadlines, the agreement and leaving. Returns zero if nothing happened.
   *
   * @param mustDecide whether a member has been lost in a way that calls for a decision
   */
  final int tick(long nowNs, boolean mustDecide) {
    int work = lanes.tick() + (sequencer.tick(nowNs) ? 1 : 0);
    mindDeadline(nowNs);
    if (mustDecide
        || isOverdue()
        || revocations.wanted() != null
        || (!sequencer.isIdle() && sequencer.turn.needsDecision(notices, nowNs))) {
      agreement.raiseAlarm(nowNs);
    }
    if (top().eviction() == null) {
      work += agreement.tick(nowNs) ? 1 : 0;
      departures.release(exit.isStaying() ? sequencer.sequence() : Long.MAX_VALUE);
      work += exit.tick(nowNs) ? 1 : 0;
    }
    return work;
  }

  /** A deadline only asks the agreement to abort. A rank that gets no answer gives up its place. */
  private void mindDeadline(long nowNs) {
    long timeoutNs = base.settings().timeoutNs();
    if (sequencer.waitedNs(nowNs) >= timeoutNs && !isOverdue()) {
      overdueSequence = sequencer.sequence();
      overdueSinceNs = nowNs;
    }
    long lateNs =
        Math.max(
            isOverdue() ? nowNs - overdueSinceNs : -1, revocations.waitedNs(nowNs) - timeoutNs);
    if (lateNs >= 0
        && (!top().agreement.seesMajority()
            || lateNs / PATIENCE_IN_FAILURE_TIMEOUTS > base.settings().failureTimeoutNs())) {
      top().evict(NO_MAJORITY);
    }
  }

  private boolean isOverdue() {
    return overdueSequence == sequencer.sequence() && !sequencer.isIdle();
  }

  @Override
  public final RankProgress report() {
    // Frames that have already come may finish the collective, which then need not be undone.
    long sequence = sequencer.sequence();
    int cycles = 0;
    while (cycles < MAX_CYCLES_BEFORE_REPORT && sequencer.sequence() == sequence && doWork() > 0) {
      cycles++;
    }
    base.links().flush();
    return new RankProgress(
        sequencer.position(),
        sequencer.isIdle() ? null : sequencer.turn.call(isOverdue()),
        sequencer.keepsake(),
        throwsOnFailure,
        door.candidates(),
        revocations.wanted(),
        top().vigil.doing());
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    Membership next = decision.roster();
    if (next.rankOf(post.self().incarnation()) < 0) {
      top().evict("the others dropped it");
      return;
    }
    List<String> losses = lanes.follow(next);
    boolean changed = next.epoch() != roster.epoch();
    roster = next;
    notices.keepOnly(next);
    door.onDecision(decision);
    Revocation revocation = decision.revocation();
    if (revocation != null) {
      lanes.startOver(next, _ -> new RevokedException(revocation.message()));
    }
    sequencer.onDecision(decision, nowNs);
    overdueSequence = -1;
    if (changed) {
      announce(losses, decision);
    }
  }

  private void announce(List<String> losses, Decision decision) {
    List<Integer> admitted = decision.admitted();
    List<String> causes = new ArrayList<>(losses);
    if (!admitted.isEmpty()) {
      causes.add(Ranks.name(admitted) + " joined");
    }
    String cause = causes.isEmpty() ? "it was extended" : String.join(", and ", causes);
    tally.viewChanges++;
    base.observer()
        .onView(name, rank, new View(roster.epoch(), roster.size(), roster.ranks()), cause);
    if (!losses.isEmpty() && decision.verdict() != Decision.Verdict.RANK_FAILED && isClaimed()) {
      String who = "Rank " + rank + (name.isEmpty() ? "" : " of " + name);
      base.observer()
          .onWarning(who + " goes on with " + Ranks.name(roster.ranks()) + ": " + cause + ".");
    }
  }

  /** Returns whether the program knows of this group. */
  boolean isClaimed() {
    return true;
  }

  @Override
  public final List<Integer> awaitedBy(Operation<?> operation) {
    if (operation instanceof Transfer transfer) {
      return lanes.messenger().awaitedBy(transfer);
    }
    if (sequencer.isIdle()) {
      return List.of();
    }
    List<Integer> absent = notices.absent(sequencer.roster(), sequencer.sequence());
    return absent.isEmpty() ? sequencer.turn.awaited() : absent;
  }

  /** Returns whether an operation may be waiting for a device, which wakes nobody. */
  final boolean usesDevice() {
    CollectiveOp current = sequencer.current();
    return (current != null && current.device() != null) || lanes.messenger().usesDevice();
  }

  /** Returns whether nothing is left to do until the next submission or news from the network. */
  boolean isIdle() {
    return sequencer.isIdle()
        && lanes.messenger().isIdle()
        && lanes.isIdle()
        && departures.isIdle()
        && exit.isStaying()
        && revocations.wanted() == null
        && !agreement.isUnderWay();
  }

  /** Fails everything that is under way, and has all that follows throw the refusal, if given. */
  void stop(
      Function<Object, RuntimeException> failure, @Nullable Supplier<RuntimeException> later) {
    refusal = later != null ? later : refusal;
    sequencer.abandon(failure);
    revocations.abandon(failure);
    lanes.messenger().close(failure::apply);
    lanes.close();
    sequencer.close();
    exit.end();
  }

  @Override
  public final GroupCounters tally() {
    return tally;
  }

  @Override
  public final int rank() {
    return rank;
  }

  @Override
  public final View view() {
    return sequencer.view();
  }

  @Override
  public final boolean isMember() {
    return exit.isStaying();
  }
}
