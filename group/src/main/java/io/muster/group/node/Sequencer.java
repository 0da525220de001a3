package io.muster.group.node;

import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.View;
import io.muster.elastic.Decision;
import io.muster.elastic.Membership;
import io.muster.elastic.Revocation;
import java.util.ArrayDeque;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Runs a group's collectives one at a time, in call order, and applies each decision when it
 * reaches that decision's cut. So the view changes only inside a collective, and a late rank meets
 * the same verdicts as the others did.
 */
final class Sequencer implements AutoCloseable {
  final CollectiveRun turn;

  private final Group group;
  private final Attempt attempt;
  private final PendingExtension extension;
  private final ArrayDeque<CollectiveOp> queue = new ArrayDeque<>();
  private final ArrayDeque<Decision> unapplied = new ArrayDeque<>();

  /** The first collective that has not ended here. */
  private long sequence;

  /** The first collective that runs in the latest round. */
  private long firstOfRound;

  private long lastFinished = -1;
  private @Nullable CollectiveOp current;

  /** Whether a revocation has been reached. Calls then take no turn, so their number is free. */
  private boolean halted;

  private volatile View view;

  /** Starts at a group's first collective, or after the one that admitted this rank. */
  Sequencer(Group group, Membership membership, @Nullable Decision welcome) {
    this.group = group;
    attempt = new Attempt(group.lanes, membership, group.rank);
    turn = new CollectiveRun(group.context, attempt, group.joinRequests, group.revocations);
    extension = new PendingExtension(welcome == null ? null : welcome.failure(""));
    sequence = welcome == null ? 0 : welcome.firstOfRound();
    firstOfRound = sequence;
    view = currentView();
  }

  /** From any thread. */
  View view() {
    return view;
  }

  /** Returns the members as of the last collective that has ended here. */
  Membership membership() {
    return attempt.membership();
  }

  @Nullable CollectiveOp current() {
    return current;
  }

  boolean isIdle() {
    return current == null;
  }

  long sequence() {
    return sequence;
  }

  /** Returns the first collective of the latest round that has not ended here. */
  long position() {
    return Math.max(sequence, firstOfRound);
  }

  long lastFinished() {
    return lastFinished;
  }

  byte[] retainedResult() {
    return attempt.retainedResult();
  }

  /** Returns whether an extension is under way, whose newcomers may still come. */
  boolean isExtending() {
    return extension.size() > attempt.membership().size();
  }

  /** Grows the size at once, and waits for the newcomers in the background. */
  void extendTo(int size) {
    CollectiveOp waiting = extension.begin(view.size(), size);
    view = new View(view.epoch(), size, view.active());
    group.counters.onStart(waiting);
    submit(waiting);
  }

  void submit(CollectiveOp collective) {
    collective.mark();
    if (current == null) {
      begin(collective);
    } else {
      queue.add(collective);
    }
    beginQueued();
  }

  private void beginQueued() {
    for (CollectiveOp next; current == null && (next = queue.poll()) != null; ) {
      begin(next);
    }
  }

  private void begin(CollectiveOp collective) {
    if (isResumption(collective)) {
      skipToRevocation();
    } else if (halted) {
      refuse(collective, group.revocations.failure());
      return;
    } else if (collective.role == CollectiveOp.Role.FENCE) {
      collective.succeed(attempt.outcome());
      return;
    }
    if (extension.hasFailed() && !collective.isExtension()) {
      view = currentView();
      refuse(collective, extension.takeFailure());
      CollectiveOp again = extension.takeUnfinished();
      if (again != null) {
        group.counters.onStart(again);
        queue.addFirst(again);
      }
      return;
    }
    takeTurn(collective, null);
  }

  private boolean isResumption(CollectiveOp collective) {
    return collective.role == CollectiveOp.Role.RESUME && group.revocations.mayResume();
  }

  private static void refuse(CollectiveOp collective, RuntimeException failure) {
    collective.sequence = -1;
    collective.fail(failure);
  }

  private void takeTurn(CollectiveOp collective, CollectiveOp.@Nullable SecondPhase secondPhase) {
    current = collective;
    turn.begin(collective, sequence, secondPhase);
    run(collective);
  }

  /** Applies the decisions that cut here, and starts the collective unless one of them ends it. */
  private void run(CollectiveOp collective) {
    for (Decision decision;
        (decision = unapplied.peek()) != null && decision.firstUndecided() == sequence; ) {
      if (decision.membership().epoch() != attempt.membership().epoch()) {
        turn.restartClock();
      }
      Outcome before = attempt.outcome();
      apply(unapplied.remove());
      if (halted && !isResumption(collective)) {
        current = null;
        refuse(collective, group.revocations.failure());
        return;
      }
      if (decision.firstOfRound() > sequence) {
        conclude(collective, decision, before);
        return;
      }
    }
    turn.startIfReady();
  }

  private void apply(Decision decision) {
    attempt.install(decision.membership());
    if (decision.revocation() != null) {
      halted = true;
      extension.cancel();
    }
  }

  /** Passes over the verdicts on collectives that this rank will now never call. */
  private void skipToRevocation() {
    while (!unapplied.isEmpty() && unapplied.stream().anyMatch(next -> next.revocation() != null)) {
      sequence = unapplied.element().firstUndecided();
      apply(unapplied.remove());
    }
  }

  /** Ends a revocation. A {@code resume()} has shown that all members have reached it. */
  void reopen() {
    skipToRevocation();
    halted = false;
    updateView();
  }

  private void conclude(CollectiveOp collective, Decision decision, Outcome before) {
    MusterException failure = decision.failure(group.name);
    collective.admitted = decision.admitted();
    if (collective.isExtension() && failure != null) {
      extension.onFailed(collective.admission, decision, failure);
    }
    end(collective, turn.failureOr(failure), before);
  }

  /** Runs one duty cycle. It must not be called while this rank is frozen. */
  int doWork() {
    CollectiveOp collective = current;
    int work = collective == null ? 0 : turn.doWork();
    if (collective == null || work >= 0) {
      return work;
    }
    finish(collective);
    beginQueued();
    return 1;
  }

  private void finish(CollectiveOp collective) {
    lastFinished = sequence;
    MusterException failure = turn.failure();
    attempt.end();
    if (collective.role == CollectiveOp.Role.RESUME) {
      group.revocations.onResumed(group.depth);
    }
    CollectiveOp.SecondPhase secondPhase = collective.secondPhase;
    if (secondPhase != null && failure == null) {
      collective.secondPhase = null;
      sequence++;
      takeTurn(collective, secondPhase);
    } else {
      end(collective, failure, attempt.outcome());
    }
  }

  private void end(CollectiveOp collective, @Nullable MusterException failure, Outcome outcome) {
    collective.sequence = sequence++;
    current = null;
    if (!collective.isExtension()) {
      updateView();
    }
    if (failure == null) {
      collective.succeed(outcome);
    } else {
      collective.fail(failure);
    }
  }

  private void updateView() {
    if (view.epoch() != attempt.membership().epoch() || view.size() != currentSize()) {
      view = currentView();
    }
  }

  private int currentSize() {
    return Math.max(attempt.membership().size(), extension.size());
  }

  private View currentView() {
    return new View(attempt.membership().epoch(), currentSize(), attempt.membership().ranks());
  }

  /** Takes the decision that ends the latest round. */
  void onDecision(Decision decision, long nowNs) {
    CollectiveOp collective = current;
    if (collective != null && sequence >= firstOfRound && sequence < decision.firstUndecided()) {
      turn.adopt(decision.retainedResult());
      finish(collective);
    } else if (collective != null && decision.verdict() == Decision.Verdict.RERUN) {
      group.counters.reruns++;
    }
    firstOfRound = decision.firstOfRound();
    unapplied.add(decision);
    Revocation revocation = decision.revocation();
    if (revocation != null) {
      group.revocations.onDecided(revocation, nowNs);
    }
    collective = current;
    if (collective != null) {
      turn.undo();
      run(collective);
    }
    beginQueued();
  }

  /** Minds the current call's clock, and starts it if it was waiting. Returns whether it did. */
  boolean tick(long nowNs) {
    CollectiveOp collective = current;
    if (collective != null && collective.isExtension() && queue.isEmpty()) {
      turn.restartClock(); // Its deadline is that of the next call.
    }
    return collective != null && turn.tick(nowNs);
  }

  /** Returns for how long the current call has waited. */
  long waitedNs(long nowNs) {
    return current == null ? 0 : turn.waitedNs(nowNs);
  }

  /** Fails every collective, on this rank alone. None takes its turn, so reports stay true. */
  void abandon(Function<Object, RuntimeException> failure) {
    turn.undo();
    for (CollectiveOp collective = current; collective != null; collective = queue.poll()) {
      refuse(collective, failure.apply(collective));
    }
    current = null;
  }

  @Override
  public void close() {
    attempt.close();
  }
}
