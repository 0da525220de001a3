package io.muster.group;

import io.muster.core.OperationTimeoutException;
import io.muster.core.RankFailedException;
import io.muster.core.RevokedException;
import io.muster.core.View;
import io.muster.core.internal.Durations;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.core.memory.Device;
import io.muster.elastic.Agreement;
import io.muster.elastic.BallotEvent;
import io.muster.elastic.Decision;
import io.muster.elastic.JoinRequests;
import io.muster.elastic.Liveness;
import io.muster.elastic.LossPolicy;
import io.muster.elastic.Membership;
import io.muster.elastic.MessageType;
import io.muster.elastic.MismatchDetector;
import io.muster.elastic.RankProgress;
import io.muster.elastic.Revocation;
import io.muster.group.collective.CollectiveOp;
import io.muster.group.collective.CollectiveRun;
import io.muster.group.collective.LocalSyncOp;
import io.muster.group.collective.Sequencer;
import io.muster.group.collective.ValuedCollective;
import io.muster.group.diagnostics.FlightRecorder;
import io.muster.group.diagnostics.GroupCounters;
import io.muster.group.diagnostics.GroupRecorder;
import io.muster.group.diagnostics.StallMonitor;
import io.muster.group.diagnostics.WaitTimer;
import io.muster.group.membership.EvictionRequests;
import io.muster.group.membership.LeaveProtocol;
import io.muster.group.membership.LeavingPeers;
import io.muster.group.membership.RevocationState;
import io.muster.group.peers.GroupLanes;
import io.muster.p2p.Transfer;
import io.muster.transport.ControlSender;
import io.muster.transport.PeerAddress;
import io.muster.transport.wire.Decoder;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One group as this rank runs it. It connects the parts: the {@link Sequencer} runs collectives,
 * the {@link GroupLanes} carry them and the point-to-point messages, and the {@link Agreement}
 * decides what happens after a failure, a mismatch, a deadline, an admission or a revocation.
 *
 * <p>Invariant: from the moment that this rank reports its progress to a ballot until the decision,
 * it is <em>frozen</em>, and commits no collective. So its report stays true.
 */
abstract class Group
    implements GroupOperations,
        Agreement.Host,
        RevocationState.Host,
        LeaveProtocol.Host,
        StallMonitor.Monitored {
  /** The node that runs a group. */
  interface Host {
    /** Returns the root group, whose majority decides whether this rank is still a member. */
    Group root();

    /** Returns the program's next subgroup of these ranks of a parent. */
    Group claimSubgroup(Group parent, List<Integer> ranks, boolean isElastic);

    /** Notes that a group has been closed or revoked, so that its unclaimed subgroups must end. */
    void onSubgroupsOrphaned();

    /** Gives up this rank's membership, in all its groups. */
    void evict(String reason);

    boolean isEvicting();

    /** Returns what this rank is doing, as the end of a sentence about it. */
    String activity();
  }

  /**
   * What tells a group from the others of its node.
   *
   * @param name empty for the root group
   * @param depth zero for the root group, and one more than its parent's for a subgroup
   */
  record Identity(long id, String name, int depth) {}

  static final String NO_MAJORITY = "it could not reach most of the group by its deadline";

  /**
   * How long a rank that is past its deadline waits for a decision. Each failure costs one failure
   * timeout to detect, and one for its lease to expire. This allows for three failures in a row.
   */
  private static final int MAX_FAILURE_TIMEOUTS_TO_DECIDE = 6;

  private static final int MAX_CYCLES_BEFORE_REPORT = 32;

  // The two subclasses work with these. Nothing else reads a field of a group.
  protected final NodeContext context;
  protected final Host host;
  protected final JoinRequests joinRequests;
  protected final GroupLanes lanes;
  protected final RevocationState revocation;
  protected final Sequencer sequencer;
  protected final EvictionRequests evictions = new EvictionRequests();

  private final Identity identity;
  private final ControlSender sender;
  private final Liveness liveness;
  private final GroupRecorder recorder;
  private final MismatchDetector mismatches;
  private final WaitTimer waitTimer;
  private final LeavingPeers leavingPeers;
  private final LeaveProtocol leaveProtocol;
  private final Agreement agreement;
  private final Function<Transfer, RuntimeException> ownTimeout = this::ownTimeoutOf;

  /** The subgroups that the program has made of this group, and that this rank has not left. */
  private final Set<Group> children = new LinkedHashSet<>();

  /** The members of the latest round. The sequencer may still be at an earlier one. */
  private Membership membership;

  /**
   * The group that the program has made this one of. It is null until then, and in the root group.
   */
  private @Nullable Group parent;

  private LossPolicy policy;
  private long collectivesCalled;

  /** Makes what operations throw once the whole node stops. It is null until then. */
  private volatile @Nullable Supplier<RuntimeException> refusal;

  /** The last collective that was found past its deadline in this round, or -1. */
  private long overdueSequence = -1;

  private long overdueSinceNs;

  /**
   * Creates a group. None of its parts calls back before this returns.
   *
   * @param welcome the decision that admitted this rank, or null if it starts with the group
   */
  Group(
      NodeContext context,
      Host host,
      Identity identity,
      ControlSender sender,
      Liveness liveness,
      Membership membership,
      @Nullable Decision welcome) {
    this.context = context;
    this.host = host;
    this.identity = identity;
    this.sender = sender;
    this.liveness = liveness;
    this.membership = membership;
    // A subgroup gets its policy when it is claimed.
    policy = identity.depth == 0 ? context.settings().policy() : LossPolicy.CONTINUE;
    int rank = membership.rankOf(sender.self().incarnation());
    long failureTimeoutNs = context.settings().failureTimeoutNs();
    joinRequests = new JoinRequests(context.network(), context.detector());
    mismatches = new MismatchDetector(sender);
    waitTimer = new WaitTimer(membership, mismatches, context.waitHistory());
    recorder = context.newRecorder(identity.name, rank, waitTimer);
    lanes = new GroupLanes(context.links(), identity.id, membership, rank, recorder.traffic());
    revocation = new RevocationState(identity.depth, this);
    CollectiveOp.Context hooks =
        new CollectiveOp.Context(joinRequests, revocation, context.clock());
    CollectiveRun run = new CollectiveRun(lanes, membership, hooks, context.detector(), recorder);
    sequencer = new Sequencer(identity.name, run, revocation, recorder, welcome);

    leavingPeers = new LeavingPeers(sender, lanes);
    leaveProtocol = new LeaveProtocol(sender, lanes, failureTimeoutNs, this);
    agreement = new Agreement(sender, liveness, failureTimeoutNs, membership, welcome, this);
  }

  // What the root group and a subgroup do differently.

  /** Returns whether a member has been lost in a way that calls for a decision now. */
  abstract boolean hasLossToDecide();

  /** Notes that a member has said that it will never act in this group again. */
  abstract void onMemberLeft(PeerAddress member);

  /** Makes sure that the node runs this group's data path soon. It always runs the root group's. */
  void wake() {}

  /** Makes sure that the node runs both this group's data path and its control path soon. */
  void wakeToTick() {}

  // The program's calls.

  static RuntimeException closedRefusal() {
    return new IllegalStateException("The group is closed. Connect or make a new one.");
  }

  /** Throws unless operations may be started. */
  final void requireMember() {
    if (!isMember()) {
      throw refusal == null ? closedRefusal() : refusal.get();
    }
  }

  @Override
  public final void submit(Operation<?> operation) {
    requireMember();
    wake();
    Operation<?> own = ValuedCollective.unwrap(operation);
    // A program may poll with probes, which would push all else out of the flight recorder.
    if (!(own instanceof Transfer transfer && transfer.isProbe())) {
      recorder.onStart(own);
    }
    if (own instanceof CollectiveOp collective) {
      collectivesCalled++;
      noteUseOf(collective.device());
      sequencer.submit(collective);
    } else if (revocation.isRevokedOrRequested()) {
      own.fail(revocation.failure());
    } else {
      post((Transfer) own);
    }
  }

  private void post(Transfer transfer) {
    noteUseOf(transfer.device());
    lanes.p2p().post(transfer);
    if (!transfer.isStamped()) {
      transfer.stamp(context.nowNs());
    }
    if (transfer.hasOwnTimeout() && !transfer.isDone()) {
      lanes.p2p().startTimeout(transfer);
    }
  }

  @Override
  public final boolean cancel(Operation<?> operation) {
    wake();
    return operation instanceof Transfer transfer && transfer.cancel();
  }

  private void noteUseOf(@Nullable Device device) {
    if (device != null) {
      context.devices().add(device);
    }
  }

  @Override
  public final Operation<Boolean> revoke(String reason) {
    requireMember();
    return revocation.revoke(
        "Rank %d revoked %s (%s). Call resume() on that group, on all its members."
            .formatted(
                rank(), name().isEmpty() ? "the group" : name(), FlightRecorder.abbreviate(reason)),
        context.nowNs());
  }

  @Override
  public final Operation<GroupOperations> subgroup(
      List<Integer> ranks, @Nullable LossPolicy ownPolicy) {
    return afterEarlierCalls(() -> makeSubgroup(ranks, ownPolicy, false));
  }

  /** Makes a subgroup once the collectives called so far have ended here, unless it is revoked. */
  final Operation<GroupOperations> afterEarlierCalls(Supplier<GroupOperations> maker) {
    requireMember();
    Operation<GroupOperations> making = new Operation<>() {};
    CollectiveOp earlierCalls = new LocalSyncOp();
    earlierCalls.whenDone(
        () -> {
          RuntimeException failure = earlierCalls.failure();
          if (failure != null || revocation.isRevokedOrRequested()) {
            making.fail(failure != null ? failure : revocation.failure());
          } else {
            making.succeed(maker.get());
          }
        });
    sequencer.submit(earlierCalls);
    return making;
  }

  /** Makes a subgroup of the members that this group has now. */
  final Group makeSubgroup(List<Integer> ranks, @Nullable LossPolicy ownPolicy, boolean isElastic) {
    Group child = host.claimSubgroup(this, ranks, isElastic);
    child.policy = ownPolicy != null ? ownPolicy : policy;
    child.wakeToTick();
    child.parent = this;
    children.add(child);
    return child;
  }

  @Override
  public final Operation<Boolean> leave() {
    if (isMember()) {
      wakeToTick();
      host.onSubgroupsOrphaned();
      leaveProtocol.begin(context.nowNs());
      children.forEach(Group::leave);
      sequencer.abandon(LeaveProtocol::closedFailure);
      revocation.close(LeaveProtocol::closedFailure);
      evictions.close(LeaveProtocol::closedFailure);
      lanes.p2p().stopReceiving(LeaveProtocol::closedFailure);
    }
    return leaveProtocol.flushed();
  }

  /** Fails everything that is under way, unless the group has stopped already. */
  final void stop(Function<Object, RuntimeException> failure) {
    if (!hasStopped()) {
      sequencer.abandon(failure);
      revocation.close(failure);
      evictions.close(failure);
      lanes.close(failure::apply);
      sequencer.close();
      leaveProtocol.end();
      if (parent != null) {
        parent.children.remove(this);
      }
    }
  }

  /** Ends the membership as the program sees it, and sets what operations throw from now on. */
  final void refuseWith(Supplier<RuntimeException> refusal) {
    this.refusal = refusal;
  }

  // The data path and the control path.

  /** Runs one duty cycle of the data path, short of flushing the links. */
  final int doWork() {
    boolean paused = agreement.isFrozen() || revocation.requested() != null;
    int work = paused ? 0 : sequencer.doWork();
    // Frames of collectives that are not being read must not stand in the way of messages.
    return work + lanes.p2p().doWork(paused || sequencer.isIdle());
  }

  /** Takes a control message for this group. */
  void onMessage(long peer, MessageType type, Decoder message, long nowNs) {
    int from = membership.rankOf(peer);
    if (type == MessageType.DECISION) {
      // Its sender may have been admitted by it, and so not be known here yet.
      agreement.onDecision(message, nowNs);
    } else if (from >= 0) {
      switch (type) {
        case AGREEMENT -> agreement.onMessage(from, message, nowNs);
        case CURRENT_CALL -> mismatches.onMessage(peer, message);
        // It has been admitted, and has missed that decision.
        case JOIN_REQUEST -> agreement.repeatDecision(peer);
        case LEAVE -> leavingPeers.onLeave(membership.address(from), message);
        case LEAVE_ACK -> leaveProtocol.onAcknowledged(peer);
        case LEFT -> onMemberLeft(membership.address(from));
        default -> {}
      }
    }
  }

  /** Checks deadlines, and runs the agreement and the leaving. Returns zero if nothing happened. */
  int tick(long nowNs) {
    int work = lanes.tick() + (sequencer.tick(nowNs) ? 1 : 0);
    waitTimer.onAwaited(sequencer.awaitedRank(), sequencer.sequence(), nowNs);
    checkDeadline(nowNs);
    work += lanes.p2p().expireOwnTimeouts(nowNs, ownTimeout);
    if (hasLossToDecide()
        || isOverdue()
        || revocation.requested() != null
        || !evictions.isEmpty()
        || sequencer.hasLeftPeerBehind(mismatches)
        || sequencer.needsDecision(mismatches, nowNs)) {
      agreement.requestDecision(nowNs);
    }
    if (!host.isEvicting()) {
      work += agreement.tick(nowNs) ? 1 : 0;
      leavingPeers.acknowledgeBefore(isMember() ? sequencer.sequence() : Long.MAX_VALUE);
      work += leaveProtocol.tick(sequencer.lastCommitted(), nowNs) ? 1 : 0;
    }
    return work;
  }

  /**
   * A collective's deadline only asks the agreement to abort it, so that it ends alike everywhere.
   * A rank that cannot get that decision gives up its membership.
   */
  private void checkDeadline(long nowNs) {
    long timeoutNs = context.settings().timeoutNs();
    if (sequencer.waitedNs(nowNs) >= timeoutNs && !isOverdue()) {
      overdueSequence = sequencer.sequence();
      overdueSinceNs = nowNs;
    }
    long requestedNs = Math.max(revocation.waitedNs(nowNs), evictions.waitedNs(nowNs));
    long lateNs = Math.max(isOverdue() ? nowNs - overdueSinceNs : -1, requestedNs - timeoutNs);
    if (lateNs >= 0
        && (!host.root().seesMajority()
            || context.isFailureTimeouts(MAX_FAILURE_TIMEOUTS_TO_DECIDE, lateNs))) {
      host.evict(NO_MAJORITY);
    }
  }

  private RuntimeException ownTimeoutOf(Transfer receive) {
    return new OperationTimeoutException(
        "The %s found no message within its timeout of %s."
            .formatted(receive, Durations.format(receive.timeoutNs())),
        awaitedBy(receive));
  }

  private boolean isOverdue() {
    return overdueSequence == sequencer.sequence() && !sequencer.isIdle();
  }

  /** Fails the sends and receives that are past their deadline. That needs no agreement. */
  final void expireTransfers(long nowNs, Function<Transfer, RuntimeException> failure) {
    wake();
    lanes.p2p().expire(nowNs, context.settings().timeoutNs(), failure);
  }

  // What the agreement asks and tells.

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
        sequencer.pendingCall(isOverdue()),
        sequencer.retainedResult(),
        policy,
        identity.depth,
        joinRequests.candidates(),
        revocation.requested(),
        evictions.toEvictions(membership),
        host.activity());
  }

  @Override
  public final void onBallot(BallotEvent event, int round, long ballot, int proposer) {
    recorder.onBallot(event, round, ballot, proposer);
  }

  @Override
  public void onDecision(Decision decision, long nowNs) {
    Membership next = decision.membership();
    assert next.round() == membership.round() + 1 : "a round was skipped";
    recorder.onDecision(decision);
    if (next.rankOf(sender.self().incarnation()) < 0) {
      String cause = decision.evictionCause(rank());
      host.evict(cause.isEmpty() ? "the others dropped it" : "it " + cause);
      return;
    }
    wakeToTick();
    List<String> losses = lanes.update(next);
    boolean viewChanged = next.epoch() != membership.epoch();
    waitTimer.onMembership(next, nowNs);
    membership = next;
    mismatches.keepOnly(next);
    joinRequests.onDecision(decision);
    Revocation revoked = decision.revocation();
    if (revoked != null) {
      host.onSubgroupsOrphaned();
      lanes.startGeneration(next, _ -> new RevokedException(revoked.message()));
    }
    sequencer.onDecision(decision, nowNs);
    evictions.onMembership(next);
    overdueSequence = -1;
    if (viewChanged) {
      reportViewChange(losses, decision);
    }
  }

  private void reportViewChange(List<String> losses, Decision decision) {
    List<String> causes = new ArrayList<>(losses);
    if (!decision.admitted().isEmpty()) {
      causes.add(Ranks.name(decision.admitted()) + " joined");
    }
    String cause = causes.isEmpty() ? "it was extended" : String.join(", and ", causes);
    recorder.onViewChange(
        new View(membership.epoch(), membership.size(), membership.ranks()), cause);
    if (!losses.isEmpty()
        && !(decision.failure("") instanceof RankFailedException)
        && isClaimed()) {
      String who = "Rank " + rank() + (name().isEmpty() ? "" : " of " + name());
      String survivors = Ranks.name(membership.ranks());
      context.observer().onWarning(who + " goes on with " + survivors + ": " + cause + ".");
    }
  }

  // What the revocation and the leave protocol ask and tell.

  @Override
  public final List<RevocationState> subgroupRevocations() {
    return children.stream().map(child -> child.revocation).toList();
  }

  @Override
  public final void onRevocationRequested() {
    wakeToTick();
  }

  @Override
  public final void onResumed() {
    sequencer.reopen();
  }

  @Override
  public final boolean finishSends(boolean overdue) {
    if (children.stream().anyMatch(child -> !child.leaveProtocol.flushed().isDone())
        || !(overdue || lanes.p2p().isIdle())) {
      return false;
    }
    lanes.p2p().close(this::giveUpSend);
    return true;
  }

  private RuntimeException giveUpSend(Transfer send) {
    context.observer().onWarning("Closing, though the " + send + " was never received.");
    return LeaveProtocol.closedFailure(send);
  }

  @Override
  public final List<PeerAddress> livePeers() {
    return membership.members().values().stream()
        .filter(member -> !context.isSelf(member) && liveness.health().isUsable(member))
        .filter(member -> !context.detector().health().hasCrashed(member))
        .toList();
  }

  // Queries.

  @Override
  public final List<StallMonitor.Wait> waits(long nowNs) {
    List<StallMonitor.Wait> waits = new ArrayList<>();
    CollectiveOp current = sequencer.current();
    if (current != null) {
      waits.add(
          new StallMonitor.Wait(this, current, sequencer.sequence(), sequencer.waitedNs(nowNs)));
    }
    for (Transfer transfer : lanes.p2p().pending()) {
      waits.add(new StallMonitor.Wait(this, transfer, -1, nowNs - transfer.startNs()));
    }
    return waits;
  }

  @Override
  public final List<Integer> awaitedBy(Operation<?> operation) {
    if (operation instanceof Transfer transfer) {
      return lanes.p2p().awaitedBy(transfer);
    }
    if (sequencer.isIdle()) {
      return List.of();
    }
    List<Integer> absent = mismatches.absent(sequencer.membership(), sequencer.sequence());
    return absent.isEmpty() ? sequencer.awaitedRanks() : absent;
  }

  /** Returns whether nothing is left to do until the next call or event from the network. */
  boolean isIdle() {
    return sequencer.isIdle()
        && lanes.p2p().isIdle()
        && lanes.isIdle()
        && leavingPeers.isIdle()
        && isMember()
        && revocation.requested() == null
        && evictions.isEmpty()
        && !sequencer.hasLeftPeerBehind(mismatches)
        && !agreement.isUnderWay();
  }

  /** Returns whether an operation may be waiting for a device, which cannot wake a thread. */
  final boolean usesDevice() {
    return sequencer.usesDevice() || lanes.p2p().usesDevice();
  }

  final void setParked(boolean parked) {
    lanes.setParked(parked);
  }

  /** Returns whether it waits for something that would not wake it: a device, or a lease. */
  final boolean mustPoll() {
    return usesDevice() || sequencer.awaitsLease();
  }

  /** Returns whether the program knows of this group. */
  final boolean isClaimed() {
    return identity.depth == 0 || parent != null;
  }

  /** Returns the ancestor at a depth, or the root group if the program has not claimed this one. */
  final Group ancestorAt(int depth) {
    return identity.depth <= depth ? this : parent == null ? host.root() : parent.ancestorAt(depth);
  }

  /**
   * Returns whether a member's death must revoke the group now, even if no collective is running.
   */
  final boolean revokesOnDeath() {
    return policy == LossPolicy.REVOKE && isMember() && !revocation.isRevokedOrRequested();
  }

  @Override
  public final void requestDecision(long nowNs) {
    agreement.requestDecision(nowNs);
  }

  final boolean isDeciding() {
    return agreement.isUnderWay();
  }

  final boolean seesMajority() {
    return agreement.seesMajority();
  }

  final boolean hasStopped() {
    return leaveProtocol.state() == LeaveProtocol.State.LEFT;
  }

  final boolean holdsMessagesFrom(int rank) {
    return lanes.p2p().holdsMessagesFrom(rank);
  }

  /** Fails the sends and receives that have not ended, and returns whether there were any. */
  final boolean failTransfers(Function<Transfer, RuntimeException> failure) {
    boolean any = !lanes.p2p().pending().isEmpty();
    lanes.p2p().failPending(failure);
    return any;
  }

  /** Returns whether the group is revoked, and not by an ancestor. */
  final boolean isRevokedItself() {
    return revocation.isRevokedOrRequested() && revocation.mayResume();
  }

  /** Sets what is run when an admission has taken effect, before any further collective starts. */
  final void onAdmission(Runnable listener) {
    recorder.setAdmissionListener(listener);
  }

  final long collectivesCalled() {
    return collectivesCalled;
  }

  /** Returns the members as of the last collective that has ended here. */
  final Membership appliedMembership() {
    return sequencer.membership();
  }

  final Identity identity() {
    return identity;
  }

  @Override
  public final String name() {
    return identity.name;
  }

  @Override
  public final Membership membership() {
    return membership;
  }

  @Override
  public final GroupCounters counters() {
    countCurrentWait();
    return recorder.counters();
  }

  final void countCurrentWait() {
    waitTimer.countCollective(context.nowNs());
  }

  @Override
  public final void onViewChange(Consumer<View> listener) {
    recorder.setViewListener(listener);
  }

  @Override
  public final int rank() {
    return lanes.self();
  }

  @Override
  public final View view() {
    return sequencer.view();
  }

  @Override
  public final boolean isMember() {
    return refusal == null && leaveProtocol.state() == LeaveProtocol.State.MEMBER;
  }
}
