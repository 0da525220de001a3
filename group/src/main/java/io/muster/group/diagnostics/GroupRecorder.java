package io.muster.group.diagnostics;

import static java.util.Objects.requireNonNull;

import io.muster.core.View;
import io.muster.core.internal.Operation;
import io.muster.core.internal.Ranks;
import io.muster.elastic.BallotEvent;
import io.muster.elastic.Decision;
import io.muster.elastic.Membership;
import io.muster.group.collective.CollectiveListener;
import io.muster.group.collective.CollectiveState;
import io.muster.p2p.Transfer;
import io.muster.transport.TrafficCounters;
import java.util.concurrent.CancellationException;
import java.util.function.Consumer;
import java.util.function.LongSupplier;

/**
 * Records what happens in one group on this rank. It keeps the group's counters, and passes
 * operations and protocol events on to the {@link FlightRecorder} and the {@link NodeObserver}.
 */
public final class GroupRecorder implements Operation.Recorder, CollectiveListener {
  private final String groupName;
  private final int rank;
  private final WaitTimer waitTimer;
  private final FlightRecorder flightRecorder;
  private final NodeObserver observer;
  private final LongSupplier clock;
  private final TrafficCounters traffic = new TrafficCounters();
  private long collectives;
  private long sends;
  private long receives;
  private long failures;
  private long reruns;
  private long viewChanges;
  private Consumer<View> viewListener = _ -> {};
  private Runnable admissionListener = () -> {};

  /** Creates the recorder of a group, whose name is empty if it is the root group. */
  public GroupRecorder(
      String groupName,
      int rank,
      WaitTimer waitTimer,
      FlightRecorder flightRecorder,
      NodeObserver observer,
      LongSupplier clock) {
    this.groupName = groupName;
    this.rank = rank;
    this.waitTimer = waitTimer;
    this.flightRecorder = flightRecorder;
    this.observer = observer;
    this.clock = clock;
  }

  /** Returns the counters that the group's lanes add to. */
  public TrafficCounters traffic() {
    return traffic;
  }

  public GroupCounters counters() {
    return new GroupCounters(
        collectives,
        sends,
        receives,
        failures,
        reruns,
        viewChanges,
        traffic.sentBytes(),
        traffic.receivedBytes(),
        waitTimer.totalsNs());
  }

  @Override
  public void onStart(Operation<?> operation) {
    operation.start(this);
    Consumer<OperationRecord> onEnd = observer.onStart();
    // Unless someone is tracing, the operation gets its start time later,
    // from a reading of the clock that is needed anyway.
    if (onEnd != null) {
      operation.stamp(clock.getAsLong());
      operation.whenDone(() -> onEnd.accept(requireNonNull(flightRecorder.last())));
    }
  }

  @Override
  public void onEnded(Operation<?> operation) {
    if (!operation.isStamped()) {
      operation.stamp(clock.getAsLong());
    }
    int success = operation.failure() == null ? 1 : 0;
    failures += operation.failure() instanceof CancellationException ? 0 : 1 - success;
    if (operation instanceof Transfer transfer) {
      sends += transfer.isSend() ? success : 0;
      receives += transfer.isSend() ? 0 : success;
      if (transfer.hasBlocked()) {
        countWait(transfer);
      }
    } else {
      collectives += success;
      if (waitTimer.isTimingCollective()) {
        waitTimer.onAwaited(WaitTimer.NOBODY, -1, clock.getAsLong());
      }
    }
    flightRecorder.recordOperation(groupName, rank, operation);
  }

  private void countWait(Transfer transfer) {
    int peer = transfer.failure() == null ? transfer.result().source() : transfer.peer();
    peer = transfer.isSend() ? transfer.peer() : peer;
    if (peer != Transfer.ANY_SOURCE && peer != rank) {
      waitTimer.count(peer, transfer.blockedSinceNs(), clock.getAsLong());
    }
  }

  /** Sets who is told when the program's view changes. */
  public void setViewListener(Consumer<View> listener) {
    viewListener = listener;
  }

  @Override
  public void onViewApplied(View view) {
    viewListener.accept(view);
  }

  /** Sets what is run when an admission has taken effect. */
  public void setAdmissionListener(Runnable listener) {
    admissionListener = listener;
  }

  @Override
  public void onAdmissionApplied() {
    admissionListener.run();
  }

  @Override
  public void onRerun() {
    reruns++;
  }

  @Override
  public void onTransition(long sequence, CollectiveState from, CollectiveState to, String reason) {
    record("collective #" + sequence + " went from " + from + " to " + to + ": " + reason);
  }

  /** Records a step of a ballot. */
  public void onBallot(BallotEvent event, int round, long ballot, int proposer) {
    record("round " + round + ", ballot " + ballot + " of rank " + proposer + ": " + event);
  }

  /** Records the decision that has ended a round. */
  public void onDecision(Decision decision) {
    Membership next = decision.membership();
    String text =
        "round "
            + (next.round() - 1)
            + " was decided: "
            + decision.verdict()
            + " for collective #"
            + decision.firstUndecided()
            + ", then "
            + Ranks.name(next.ranks());
    record(text);
    if (observer.wantsDebug()) {
      String admitted =
          decision.admitted().isEmpty()
              ? ""
              : ", having admitted " + Ranks.name(decision.admitted());
      observer.onDebug(
          "Rank "
              + rank
              + (groupName.isEmpty() ? "" : " of " + groupName)
              + ": "
              + text
              + admitted
              + ".");
    }
  }

  /** Records that the group has other members, or another size. */
  public void onViewChange(View view, String cause) {
    viewChanges++;
    observer.onView(groupName, rank, view, cause);
  }

  private void record(String event) {
    flightRecorder.recordEvent(groupName, event, clock.getAsLong());
  }
}
