package io.muster.group.collective;

import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.View;
import io.muster.elastic.Admission;
import io.muster.elastic.Decision;
import io.muster.elastic.Membership;
import io.muster.elastic.MismatchDetector;
import io.muster.elastic.PendingCall;
import io.muster.elastic.Revocation;
import io.muster.group.membership.RevocationState;
import java.util.ArrayDeque;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Gives a group's collectives their sequence numbers, and runs them one at a time in call order.
 *
 * <p>A decision names the first collective that it has not committed, and may arrive before this
 * rank has called that one. Invariant: each decision is applied exactly when this rank reaches that
 * sequence number. So the view changes only inside a collective, and a rank that is late meets the
 * same verdicts as the others did.
 */
public final class Sequencer implements AutoCloseable {
  private final String groupName;
  private final CollectiveRun run;
  private final RevocationState revocation;
  private final CollectiveListener listener;
  private final PendingExtension extension;

  /** The calls behind the current one. */
  private final ArrayDeque<CollectiveOp> queue = new ArrayDeque<>();

  /** The decisions whose first undecided collective this rank has not reached. */
  private final ArrayDeque<Decision> unapplied = new ArrayDeque<>();

  /** The number of the first collective that has not ended here. */
  private long sequence;

  /** The number of the first collective that runs in the latest round. */
  private long firstOfRound;

  private long lastCommitted = -1;
  private @Nullable CollectiveOp current;

  /** Whether the current call has been given a time from which its deadline counts. */
  private boolean waiting;

  private long waitingSinceNs;

  /** Whether this rank has reached a revocation. Calls then fail, and get no sequence number. */
  private boolean revoked;

  private volatile View view;

  /**
   * Creates the sequencer of a group.
   *
   * @param groupName empty for the root group
   * @param welcome the decision that admitted this rank, or null if it starts with the group
   */
  public Sequencer(
      String groupName,
      CollectiveRun run,
      RevocationState revocation,
      CollectiveListener listener,
      @Nullable Decision welcome) {
    this.groupName = groupName;
    this.run = run;
    this.revocation = revocation;
    this.listener = listener;
    extension = new PendingExtension(welcome == null ? null : welcome.failure(""));
    sequence = welcome == null ? 0 : welcome.firstOfRound();
    firstOfRound = sequence;
    view = currentView();
  }

  /** Starts a collective, or queues it behind those that have not ended. */
  public void submit(CollectiveOp op) {
    op.recordQueuedWork();
    if (current == null) {
      begin(op);
    } else {
      queue.add(op);
    }
    beginQueued();
  }

  /** Grows the view at once, and starts a collective that waits for the newcomers. */
  public void extendTo(int size) {
    CollectiveOp admission = extension.begin(view.size(), size);
    setView(new View(view.epoch(), size, view.active()));
    listener.onStart(admission);
    submit(admission);
  }

  private void beginQueued() {
    for (CollectiveOp next; current == null && (next = queue.poll()) != null; ) {
      begin(next);
    }
  }

  private void begin(CollectiveOp op) {
    if (endsRevocation(op)) {
      skipToRevocation();
    } else if (revoked) {
      op.failLocally(revocation.failure());
      return;
    } else if (op instanceof LocalSyncOp) {
      op.succeed(run.outcome());
      return;
    }
    if (extension.hasFailed() && !isExtension(op)) {
      failForExtension(op);
    } else {
      makeCurrent(op, false);
    }
  }

  private boolean endsRevocation(CollectiveOp op) {
    return op instanceof ResumeOp && revocation.mayResume();
  }

  private static boolean isExtension(CollectiveOp op) {
    return op.admission().kind() == Admission.Kind.EXTENSION;
  }

  /** No caller waits for an extension, so the collective after it throws its failure. */
  private void failForExtension(CollectiveOp op) {
    updateView();
    op.failLocally(extension.takeFailure());
    CollectiveOp retry = extension.takeRetry();
    if (retry != null) {
      listener.onStart(retry);
      queue.addFirst(retry);
    }
  }

  private void makeCurrent(CollectiveOp op, boolean isNextPart) {
    current = op;
    waiting = false;
    run.begin(op, sequence, isNextPart);
    applyDecisionsAndStart(op);
  }

  /** Applies the decisions on this sequence number. Unless one ends the call, it then starts. */
  private void applyDecisionsAndStart(CollectiveOp op) {
    while (!unapplied.isEmpty() && unapplied.element().firstUndecided() == sequence) {
      Decision decision = unapplied.remove();
      // The time that was spent on losing a rank does not count against the new attempt.
      waiting &= decision.membership().epoch() == run.membership().epoch();
      Outcome before = run.outcome();
      apply(decision);
      if (revoked && !endsRevocation(op)) {
        run.abort("the group is revoked");
        current = null;
        MusterException loss = decision.failure(groupName);
        op.failLocally(loss != null ? loss : revocation.failure());
        return;
      }
      if (decision.firstOfRound() > sequence) {
        endWithVerdict(op, decision, before);
        return;
      }
    }
    assert unapplied.isEmpty() || unapplied.element().firstUndecided() > sequence
        : "this rank has passed a decision without applying it";
    run.startIfReady();
  }

  private void apply(Decision decision) {
    run.install(decision.membership());
    if (decision.revocation() != null) {
      revoked = true;
      extension.cancel();
    }
    if (!decision.admitted().isEmpty()) {
      listener.onAdmissionApplied();
    }
  }

  /** Applies all decisions up to the last revocation: this rank will never make their calls. */
  private void skipToRevocation() {
    while (!unapplied.isEmpty() && unapplied.stream().anyMatch(next -> next.revocation() != null)) {
      sequence = unapplied.element().firstUndecided();
      apply(unapplied.remove());
    }
  }

  /** Ends a revocation. A {@code resume()} has shown that all members have reached it. */
  public void reopen() {
    skipToRevocation();
    revoked = false;
    updateView();
  }

  /** Runs one duty cycle of the current collective. Returns zero if nothing moved. */
  public int doWork() {
    CollectiveOp op = current;
    if (op == null) {
      return 0;
    }
    int work = run.doWork();
    if (run.state() == CollectiveState.DONE) {
      onCommitted(op);
      beginQueued();
    }
    return work;
  }

  private void onCommitted(CollectiveOp op) {
    lastCommitted = sequence;
    MusterException failure = run.failure();
    if (failure == null && op.hasNextPart()) {
      sequence++;
      makeCurrent(op, true);
    } else {
      end(op, failure, run.outcome());
    }
  }

  private void endWithVerdict(CollectiveOp op, Decision decision, Outcome outcome) {
    run.abort("the verdict is " + decision.verdict());
    op.onVerdict(decision);
    MusterException failure = decision.failure(groupName);
    if (isExtension(op) && failure != null) {
      extension.onFailed(op.admission(), decision, failure);
    }
    end(op, run.failureOr(failure), outcome);
  }

  private void end(CollectiveOp op, @Nullable MusterException failure, Outcome outcome) {
    current = null;
    // An extension ends in the background, and the program's view may change only in its own calls.
    if (!isExtension(op)) {
      updateView();
    }
    op.end(sequence++, failure, outcome);
  }

  private void updateView() {
    if (view.epoch() != run.membership().epoch() || view.size() != currentSize()) {
      setView(currentView());
    }
  }

  private void setView(View next) {
    view = next;
    listener.onViewApplied(next);
  }

  private int currentSize() {
    return Math.max(run.membership().size(), extension.size());
  }

  private View currentView() {
    return new View(run.membership().epoch(), currentSize(), run.membership().ranks());
  }

  /** Takes the decision that ends the latest round. */
  public void onDecision(Decision decision, long nowNs) {
    CollectiveOp op = current;
    if (op != null && sequence >= firstOfRound && sequence < decision.firstUndecided()) {
      assert sequence + 1 == decision.firstUndecided() : "a member is two collectives ahead";
      run.adopt(decision.retainedResult());
      onCommitted(op);
    } else if (op != null && decision.verdict() == Decision.Verdict.RERUN) {
      listener.onRerun();
    }
    firstOfRound = decision.firstOfRound();
    unapplied.add(decision);
    Revocation decided = decision.revocation();
    if (decided != null) {
      revocation.onDecided(decided, nowNs);
    }
    op = current; // The adopted call may have gone on to its next part.
    if (op != null) {
      run.undo("a decision undoes it");
      applyDecisionsAndStart(op);
    }
    beginQueued();
  }

  /** Times the current call, and starts it if it has become ready. Returns whether it started. */
  public boolean tick(long nowNs) {
    CollectiveOp op = current;
    if (op == null) {
      return false;
    }
    // An extension has the deadline of the next call, so its time starts when that is made.
    if (!waiting || (isExtension(op) && queue.isEmpty())) {
      waiting = true;
      waitingSinceNs = nowNs;
      op.stamp(nowNs);
    }
    return run.startIfReady();
  }

  /**
   * Fails every collective, on this rank alone. None gets a sequence number, so what this rank has
   * told the agreement stays true.
   */
  public void abandon(Function<Object, RuntimeException> failure) {
    if (run.state() != CollectiveState.DONE) {
      run.abandon("this rank stops");
    }
    for (CollectiveOp op = current; op != null; op = queue.poll()) {
      op.failLocally(failure.apply(op));
    }
    current = null;
  }

  /** Returns the view that the program sees. Any thread may call it. */
  public View view() {
    return view;
  }

  /** Returns the members as of the last collective that has ended here. */
  public Membership membership() {
    return run.membership();
  }

  public @Nullable CollectiveOp current() {
    return current;
  }

  public boolean isIdle() {
    return current == null;
  }

  /** Returns the number of the first collective that has not ended here. */
  public long sequence() {
    return sequence;
  }

  /** Returns the number of the first collective of the latest round that has not ended here. */
  public long position() {
    return Math.max(sequence, firstOfRound);
  }

  /** Returns the number of the last collective that ended with a result here, or -1. */
  public long lastCommitted() {
    return lastCommitted;
  }

  /** Returns the result of that collective if it was single-phase, and else nothing. */
  public byte[] retainedResult() {
    return run.retainedResult();
  }

  /** Returns whether an extension is under way, whose newcomers may still come. */
  public boolean isExtending() {
    return extension.size() > run.membership().size();
  }

  /** Returns whether the current call lacks only a lease. */
  public boolean awaitsLease() {
    return run.state() == CollectiveState.AWAITING_LEASE;
  }

  public boolean usesDevice() {
    return current != null && current.device() != null;
  }

  /** Returns for how long the current call has waited, or zero if there is none. */
  public long waitedNs(long nowNs) {
    return current != null && waiting ? nowNs - waitingSinceNs : 0;
  }

  /** Returns whether the current call is known to need a decision, whatever its deadline. */
  public boolean needsDecision(MismatchDetector mismatches, long nowNs) {
    return current != null && run.needsDecision(mismatches, waitedNs(nowNs), nowNs);
  }

  /** Returns whether a peer is faulted in a collective that has ended here without a decision. */
  public boolean hasLeftPeerBehind(MismatchDetector mismatches) {
    return mismatches.hasLeftPeerBehind(run.membership().round(), firstOfRound, sequence);
  }

  /** Returns the member whose frame the current call needs, or -1 if it needs none. */
  public int awaitedRank() {
    return current == null ? -1 : run.awaitedRank();
  }

  /** Returns the ranks that the current call was last found waiting for. */
  public List<Integer> awaitedRanks() {
    return run.awaitedRanks();
  }

  /** Describes the current call for the agreement, or returns null if there is none. */
  public @Nullable PendingCall pendingCall(boolean overdue) {
    return current == null ? null : run.toPendingCall(overdue);
  }

  @Override
  public void close() {
    run.close();
  }
}
