package io.muster.group.collective;

import static io.muster.group.collective.CollectiveState.AWAITING_DECISION;
import static io.muster.group.collective.CollectiveState.AWAITING_LEASE;
import static io.muster.group.collective.CollectiveState.DONE;
import static io.muster.group.collective.CollectiveState.FAULTED;
import static io.muster.group.collective.CollectiveState.RUNNING;
import static io.muster.group.collective.CollectiveState.WAITING_TO_START;

import io.muster.collectives.AlgorithmRunner;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.memory.BufferPool;
import io.muster.core.memory.Device;
import io.muster.core.memory.DeviceWorkspace;
import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;
import io.muster.elastic.CurrentCall;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Membership;
import io.muster.elastic.MismatchDetector;
import io.muster.elastic.PendingCall;
import io.muster.group.peers.GroupLanes;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * The state machine of the collective that a group is running; see {@link CollectiveState}. One
 * instance serves all of a group's collectives, one after another.
 *
 * <p>An <em>attempt</em> runs the collective's algorithm over the members of one round. A decision
 * undoes the attempt, after which the {@link Sequencer} either starts another or ends the call.
 *
 * <p>Invariant: until the state is {@code DONE}, {@link #undo} can restore the input. A collective
 * reaches {@code DONE} by itself only when its algorithm is complete and this rank has since been
 * seen to hold a lease from every member.
 */
public final class CollectiveRun implements AutoCloseable {
  private final GroupLanes lanes;
  private final CollectiveOp.Context context;
  private final FailureDetector detector;
  private final CollectiveListener listener;
  private final BufferPool buffers;
  private final Workspace workspace;
  private final Map<Device, DeviceWorkspace> deviceWorkspaces = new HashMap<>();

  /** The result of the last collective if that was single-phase, for members that may lack it. */
  private final Span retainedResult = new Span();

  // These three belong to the round in which attempts run.
  private Membership membership;
  private Outcome outcome;
  private AlgorithmRunner algorithms;

  private CollectiveState state = DONE;
  private CollectiveOp op = new CollectiveOp();
  private long sequence;
  private long fingerprint;

  /** The workspace of the attempt, if that runs on a device. */
  private @Nullable DeviceWorkspace deviceWorkspace;

  /** What went wrong on this rank: say, a closed tensor, or no memory for the undo copy. */
  private @Nullable Throwable fault;

  /**
   * Whether this call's transitions are reported. An undisturbed call's follow from its start and
   * its end, and reporting them would push the informative ones out of the flight recorder.
   */
  private boolean disturbed;

  /** Creates the state machine of a group, whose first collective will run on this membership. */
  public CollectiveRun(
      GroupLanes lanes,
      Membership membership,
      CollectiveOp.Context context,
      FailureDetector detector,
      CollectiveListener listener) {
    this.lanes = lanes;
    buffers = lanes.buffers();
    workspace = new Workspace(buffers, lanes.heap(), AlgorithmRunner.SCRATCH_BYTES);
    this.context = context;
    this.detector = detector;
    this.listener = listener;
    setUp(membership);
  }

  /** Makes later attempts run on another membership. */
  void install(Membership next) {
    assert !isMovingData() : "the membership changes under an attempt";
    algorithms.close();
    setUp(next);
  }

  private void setUp(Membership next) {
    membership = next;
    outcome = new Outcome(next.epoch(), next.ranks());
    List<Integer> ranks = outcome.contributors();
    algorithms =
        new AlgorithmRunner(
            lanes.of(next),
            ranks.indexOf(lanes.self()),
            next.round(),
            ranks,
            next.hosts(),
            buffers);
    workspace.shareUndoCopies(algorithms.hasLocalPeers());
  }

  private void moveTo(CollectiveState next, String reason) {
    assert state.leadsTo(next) : state + " cannot lead to " + next + ": " + reason;
    disturbed |= next == AWAITING_LEASE || next == AWAITING_DECISION || next == FAULTED;
    if (disturbed) {
      listener.onTransition(sequence, state, next, reason);
    }
    state = next;
  }

  /** Takes the next call, or the next part of the one that has just been committed. */
  void begin(CollectiveOp next, long sequence, boolean isNextPart) {
    assert state == DONE : "two collectives at once";
    if (op != next) {
      op = next; // Skip the write if unchanged: storing a reference runs the GC's write barrier.
    }
    this.sequence = sequence;
    fault = null;
    disturbed = false;
    moveTo(WAITING_TO_START, "it was called");
    try {
      if (isNextPart) {
        next.prepareNextPart();
      }
    } catch (IllegalStateException | MusterException | OutOfMemoryError e) {
      onFault(e);
    }
    if (next.isRefused()) {
      moveTo(FAULTED, "it has a bad argument");
    }
    fingerprint = next.fingerprint();
  }

  /** Starts an attempt if the call is waiting for one and is ready. Returns whether it did. */
  boolean startIfReady() {
    if (state != WAITING_TO_START || !op.prepare(context, membership)) {
      return false;
    }
    moveTo(RUNNING, "an attempt starts");
    algorithms.advanceTo(sequence, fingerprint);
    Device device = op.deviceOfPart();
    try {
      op.onAttempt(outcome.contributors());
      if (device == null) {
        op.begin(algorithms, workspace);
      } else {
        deviceWorkspace = deviceWorkspaces.computeIfAbsent(device, Device::newWorkspace);
        op.begin(algorithms, deviceWorkspace, membership.size());
      }
    } catch (IllegalStateException | MusterException | OutOfMemoryError e) {
      onFault(e);
    }
    return true;
  }

  /** Runs one duty cycle, which may make the state {@code DONE}. Returns zero if nothing moved. */
  int doWork() {
    try {
      return switch (state) {
        case RUNNING -> exchangeFrames();
        case AWAITING_LEASE -> checkLease() ? onResult() : 0;
        case WAITING_TO_START, AWAITING_DECISION, FAULTED, DONE -> 0;
      };
    } catch (IllegalStateException | MusterException | OutOfMemoryError e) {
      onFault(e);
      return 1;
    }
  }

  private int exchangeFrames() {
    int work = algorithms.doWork(workspace);
    if (!algorithms.isDone()) {
      return work;
    }
    if (checkLease()) {
      return onResult();
    }
    moveTo(AWAITING_LEASE, "a member has not answered a recent heartbeat");
    return work;
  }

  /** Without this check, a rank that was paused and dropped could finish on stale frames. */
  private boolean checkLease() {
    long nowNs = context.clock().getAsLong();
    op.stamp(nowNs);
    return detector.isLeased(nowNs);
  }

  private int onResult() {
    if (op.needsDecision(context)) {
      moveTo(AWAITING_DECISION, "it changes the group");
    } else {
      algorithms.retainResult(retainedResult);
      commit("it has its result and its leases");
    }
    return 1;
  }

  /** Ends a collective that another member has finished, from that member's retained result. */
  void adopt(byte[] theirs) {
    assert state != WAITING_TO_START
        : "a member finished a collective that this rank never started";
    disturbed = true;
    try {
      buffers.fit(retainedResult, theirs.length).copyFrom(MemorySegment.ofArray(theirs), 0);
      algorithms.adoptResult(workspace, retainedResult);
    } catch (IllegalStateException | OutOfMemoryError e) {
      onFault(e);
    }
    commit("another member has finished it");
  }

  private void commit(String reason) {
    releaseTensors();
    moveTo(DONE, reason);
    op.onCommitted(context);
  }

  /** Stops the attempt, if one has started, and restores the input. */
  void undo(String reason) {
    disturbed = true;
    try {
      if (deviceWorkspace != null) {
        algorithms.haltOnDevice();
        deviceWorkspace.undo();
      } else {
        workspace.undo();
      }
    } catch (MusterException e) {
      onFault(e); // Only a device can fail to restore.
    } finally {
      releaseTensors();
    }
    if (isMovingData()) {
      moveTo(WAITING_TO_START, reason);
    }
  }

  /** Ends the call on this rank alone, without a result. The others may yet commit it. */
  void abandon(String reason) {
    if (state == RUNNING) {
      algorithms.abandon(workspace);
    }
    undo(reason);
    abort(reason);
  }

  /** Ends a call that has no attempt under way, without a result. */
  void abort(String reason) {
    assert !isMovingData() : "a collective is aborted before it is undone";
    disturbed = true;
    moveTo(DONE, reason);
  }

  private void releaseTensors() {
    if (deviceWorkspace != null) {
      deviceWorkspace.end();
      deviceWorkspace = null;
    } else {
      workspace.end();
    }
  }

  private void onFault(Throwable cause) {
    if (fault == null) {
      fault = cause;
      moveTo(FAULTED, cause.toString());
    }
  }

  CollectiveState state() {
    return state;
  }

  private boolean isMovingData() {
    return state == RUNNING || state == AWAITING_LEASE || state == AWAITING_DECISION;
  }

  Membership membership() {
    return membership;
  }

  Outcome outcome() {
    return outcome;
  }

  byte[] retainedResult() {
    return retainedResult.toByteArray();
  }

  /** Returns what a collective that has been committed throws, or null if it succeeds. */
  @Nullable MusterException failure() {
    if (!algorithms.isRootless()) {
      return failureOr(null);
    }
    int root = op.signature().root();
    return new RankFailedException(
        op
            + " failed: its root, rank "
            + root
            + ", is not a member. Choose a root from view().active().",
        List.of(root));
  }

  /** Returns this rank's own failure if it has one, or else the agreed one. */
  @Nullable MusterException failureOr(@Nullable MusterException agreed) {
    return fault == null
        ? agreed
        : new MusterException(op + " failed on this rank: " + fault, fault);
  }

  /** Returns whether the call is known to need a decision, whatever its deadline. */
  boolean needsDecision(MismatchDetector mismatches, long waitedNs, long nowNs) {
    if (state == AWAITING_DECISION) {
      return true;
    }
    boolean sawMismatch = state == RUNNING && algorithms.sawMismatch();
    if (state != FAULTED && !sawMismatch && !mismatches.hasCauseToCompare(sequence, waitedNs)) {
      return false; // The usual case, which leaves no garbage.
    }
    CurrentCall own = new CurrentCall(membership.round(), sequence, fingerprint, state == FAULTED);
    return mismatches.compare(membership, own, waitedNs, sawMismatch, nowNs);
  }

  /**
   * Returns the ranks that the call was last found waiting for, who may wait for others in turn.
   */
  List<Integer> awaitedRanks() {
    if (!isMovingData()) {
      return context.joinRequests().missingFor(op.admission(), membership);
    }
    int rank = rankOfAwaitedPeer();
    return rank < 0 ? List.of() : List.of(rank);
  }

  /** Returns the member whose frame the attempt needs, or -1 if it needs none. */
  int awaitedRank() {
    return state == RUNNING ? rankOfAwaitedPeer() : -1;
  }

  private int rankOfAwaitedPeer() {
    int rank = outcome.contributors().get(algorithms.awaitedPeer());
    return rank == lanes.self() ? -1 : rank;
  }

  /** Describes the call for the agreement. */
  PendingCall toPendingCall(boolean overdue) {
    String text = fault == null ? op.toString() : op + ", which failed there (" + fault + ")";
    PendingCall.Status status =
        switch (state) {
          case FAULTED -> PendingCall.Status.UNABLE;
          case AWAITING_DECISION -> PendingCall.Status.READY_TO_ADMIT;
          default -> PendingCall.Status.IN_PROGRESS;
        };
    return new PendingCall(op.describe(text), status, overdue, op.admission(), awaitedRanks());
  }

  @Override
  public void close() {
    algorithms.close();
    workspace.close();
    buffers.release(retainedResult);
    deviceWorkspaces.values().forEach(DeviceWorkspace::close);
  }
}
