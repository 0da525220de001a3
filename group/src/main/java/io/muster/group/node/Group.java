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

  /** What tells one group from another. The name is empty for the root group. */
  record Identity(long id, String name, int depth) {}

  final NodeContext context;
  final long id;
  final String name;
  final int depth;
  final int rank;
  final ControlSender post;
  final Liveness liveness;
  final JoinRequests joinRequests;
  final GroupCounters counters;
  final GroupLanes lanes;
  final RevocationState revocations;
  final Sequencer sequencer;
  final Agreement agreement;
  final LeaveProtocol leaveProtocol;
  final List<Subgroup> children = new ArrayList<>();
  boolean throwsOnFailure;

  private final MismatchDetector mismatchDetector;
  private final LeavingPeers leavingPeers;
  private Membership membership;
  private Supplier<RuntimeException> refusal =
      () -> new IllegalStateException("The group is closed. Connect or make a new one.");

  /** The last collective that was found past its deadline, and when that was. */
  private long overdueSequence = -1;

  private long overdueSinceNs;

  Group(
      NodeContext context,
      Identity identity,
      ControlSender post,
      Liveness liveness,
      Membership membership,
      @Nullable Decision welcome) {
    this.context = context;
    this.post = post;
    this.liveness = liveness;
    this.membership = membership;
    id = identity.id;
    name = identity.name;
    depth = identity.depth;
    rank = membership.rankOf(post.self().incarnation());
    joinRequests = new JoinRequests(context.network(), context.detector());
    counters = new GroupCounters(context, name, rank);
    lanes = new GroupLanes(context.links(), id, membership, rank, counters.traffic);
    revocations = new RevocationState(this);
    sequencer = new Sequencer(this, membership, welcome);
    mismatchDetector = new MismatchDetector(post);
    leavingPeers = new LeavingPeers(post, lanes);
    leaveProtocol = new LeaveProtocol(context, this);
    agreement =
        new Agreement(
            post, liveness, context.settings().failureTimeoutNs(), membership, welcome, this);
  }

  /** Returns the root group. */
  abstract RootGroup root();

  /** A member has said that it will never act in this group again. */
  abstract void onGone(PeerAddress member, long nowNs);

  /** No peer needs this rank any more. */
  abstract void onLeft();

  /** Returns the members of the latest round. */
  final Membership membership() {
    return membership;
  }

  /** Throws unless operations may be started. */
  final void requireOpen() {
    if (!leaveProtocol.isStaying()) {
      throw refusal.get();
    }
  }

  @Override
  public void submit(Operation<?> operation) {
    requireOpen();
    Operation<?> own = ByteExchange.unwrap(operation);
    counters.onStart(own);
    if (own instanceof CollectiveOp collective) {
      sequencer.submit(collective);
    } else if (revocations.isRevokedOrWanted()) {
      own.fail(revocations.failure());
    } else {
      lanes.p2pEngine().post((Transfer) own);
      if (!own.isStamped()) {
        own.stamp(context.clock().getAsLong());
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
        context.clock().getAsLong());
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
            Subgroup child = root().subgroups.claim(this, ranks);
            child.throwsOnFailure = throwing != null ? throwing : throwsOnFailure;
            making.succeed(child);
          }
        });
    sequencer.submit(fence);
    return making;
  }

  @Override
  public final Operation<Boolean> leave() {
    leaveProtocol.begin();
    return leaveProtocol.leaving;
  }

  /** Runs one duty cycle of the data path, short of flushing the links. */
  final int doWork() {
    // While collectives stand still, their frames must not stand in the way of messages.
    boolean still = agreement.isFrozen() || revocations.wanted() != null;
    return (still ? 0 : sequencer.doWork()) + lanes.p2pEngine().doWork(still || sequencer.isIdle());
  }

  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    int from = membership.rankOf(peer);
    if (type == MessageType.DECISION) {
      agreement.onDecision(Decision.decode(message), nowNs); // Its sender may be new to this rank.
    } else if (from >= 0) {
      switch (type) {
        case AGREEMENT -> agreement.onMessage(from, message, nowNs);
        case CURRENT_CALL -> mismatchDetector.onMessage(peer, message);
        case LEAVE -> leavingPeers.onLeaving(membership.address(from), message);
        case LEAVE_ACK -> leaveProtocol.onPassed(membership.address(from));
        case LEFT -> onGone(membership.address(from), nowNs);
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
    checkDeadline(nowNs);
    if (mustDecide
        || isOverdue()
        || revocations.wanted() != null
        || (!sequencer.isIdle() && sequencer.turn.needsDecision(mismatchDetector, nowNs))) {
      agreement.requestDecision(nowNs);
    }
    if (root().eviction() == null) {
      work += agreement.tick(nowNs) ? 1 : 0;
      leavingPeers.release(leaveProtocol.isStaying() ? sequencer.sequence() : Long.MAX_VALUE);
      work += leaveProtocol.tick(nowNs) ? 1 : 0;
    }
    return work;
  }

  /** A deadline only asks the agreement to abort. A rank that gets no answer gives up its place. */
  private void checkDeadline(long nowNs) {
    long timeoutNs = context.settings().timeoutNs();
    if (sequencer.waitedNs(nowNs) >= timeoutNs && !isOverdue()) {
      overdueSequence = sequencer.sequence();
      overdueSinceNs = nowNs;
    }
    long lateNs =
        Math.max(
            isOverdue() ? nowNs - overdueSinceNs : -1, revocations.waitedNs(nowNs) - timeoutNs);
    if (lateNs >= 0
        && (!root().agreement.seesMajority()
            || lateNs / PATIENCE_IN_FAILURE_TIMEOUTS > context.settings().failureTimeoutNs())) {
      root().evict(NO_MAJORITY);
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
    context.links().flush();
    return new RankProgress(
        sequencer.position(),
        sequencer.isIdle() ? null : sequencer.turn.call(isOverdue()),
        sequencer.retainedResult(),
        throwsOnFailure,
        joinRequests.candidates(),
        revocations.wanted(),
        root().stallMonitor.doing());
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    Membership next = decision.membership();
    if (next.rankOf(post.self().incarnation()) < 0) {
      root().evict("the others dropped it");
      return;
    }
    List<String> losses = lanes.follow(next);
    boolean changed = next.epoch() != membership.epoch();
    membership = next;
    mismatchDetector.keepOnly(next);
    joinRequests.onDecision(decision);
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
    counters.viewChanges++;
    context
        .observer()
        .onView(
            name, rank, new View(membership.epoch(), membership.size(), membership.ranks()), cause);
    if (!losses.isEmpty() && decision.verdict() != Decision.Verdict.RANK_FAILED && isClaimed()) {
      String who = "Rank " + rank + (name.isEmpty() ? "" : " of " + name);
      context
          .observer()
          .onWarning(who + " goes on with " + Ranks.name(membership.ranks()) + ": " + cause + ".");
    }
  }

  /** Returns whether the program knows of this group. */
  boolean isClaimed() {
    return true;
  }

  @Override
  public final List<Integer> awaitedBy(Operation<?> operation) {
    if (operation instanceof Transfer transfer) {
      return lanes.p2pEngine().awaitedBy(transfer);
    }
    if (sequencer.isIdle()) {
      return List.of();
    }
    List<Integer> absent = mismatchDetector.absent(sequencer.membership(), sequencer.sequence());
    return absent.isEmpty() ? sequencer.turn.awaited() : absent;
  }

  /** Returns whether an operation may be waiting for a device, which wakes nobody. */
  final boolean usesDevice() {
    CollectiveOp current = sequencer.current();
    return (current != null && current.device() != null) || lanes.p2pEngine().usesDevice();
  }

  /** Returns whether nothing is left to do until the next submission or news from the network. */
  boolean isIdle() {
    return sequencer.isIdle()
        && lanes.p2pEngine().isIdle()
        && lanes.isIdle()
        && leavingPeers.isIdle()
        && leaveProtocol.isStaying()
        && revocations.wanted() == null
        && !agreement.isUnderWay();
  }

  /** Fails everything that is under way, and has all that follows throw the refusal, if given. */
  void stop(
      Function<Object, RuntimeException> failure, @Nullable Supplier<RuntimeException> later) {
    refusal = later != null ? later : refusal;
    sequencer.abandon(failure);
    revocations.abandon(failure);
    lanes.p2pEngine().close(failure::apply);
    lanes.close();
    sequencer.close();
    leaveProtocol.end();
  }

  @Override
  public final GroupCounters counters() {
    return counters;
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
    return leaveProtocol.isStaying();
  }
}
