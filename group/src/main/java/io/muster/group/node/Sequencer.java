package io.muster.group.node;

import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.RankFailedException;
import io.muster.core.View;
import io.muster.elastic.Admission;
import io.muster.elastic.Call;
import io.muster.elastic.Decision;
import io.muster.elastic.Door;
import io.muster.elastic.FailureDetector;
import io.muster.elastic.Notices;
import io.muster.elastic.Report;
import java.lang.foreign.ValueLayout;
import java.util.ArrayDeque;
import java.util.List;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Runs a group's collectives one at a time, in call order, and applies each decision when it
 * reaches that decision's cut. So the view changes only inside a collective, and a late rank meets
 * the same verdicts as the others did.
 */
final class Sequencer implements AutoCloseable {
  private final Attempt attempt;
  private final Door door;
  private final FailureDetector detector;
  private final LongSupplier clock;
  private final ArrayDeque<Collective> queue = new ArrayDeque<>();
  private final ArrayDeque<Decision> unapplied = new ArrayDeque<>();

  /** The first collective that has not ended here. */
  private long sequence;

  /** The first collective that runs in the latest round. */
  private long floor;

  private long lastFinished = -1;
  private @Nullable Collective current;
  private long fingerprint;
  private @Nullable Throwable fault;
  private boolean leased;
  private boolean ripe;
  private boolean timed;
  private long sinceNs;

  /** What the next collective throws, because the extension before it failed. */
  private @Nullable MusterException deferred;

  /**
   * An extension to try again after that, because it failed for another reason than its newcomers.
   */
  private @Nullable Admission unfinishedExtension;

  private int extendedSize;
  private volatile View view;

  /** Starts at a group's first collective, or after the one that admitted this rank. */
  Sequencer(
      Attempt attempt,
      Door door,
      FailureDetector detector,
      LongSupplier clock,
      @Nullable Decision welcome) {
    this.attempt = attempt;
    this.door = door;
    this.detector = detector;
    this.clock = clock;
    if (welcome != null) {
      sequence = welcome.floor();
      floor = sequence;
      deferred = welcome.failure();
    }
    view = currentView();
  }

  /** From any thread. */
  View view() {
    return view;
  }

  boolean isIdle() {
    return current == null;
  }

  long sequence() {
    return sequence;
  }

  long lastFinished() {
    return lastFinished;
  }

  /** Returns whether an extension is under way, whose newcomers may still come. */
  boolean isExtending() {
    return extendedSize > attempt.roster().size();
  }

  /** Grows the size at once, and waits for the newcomers in the background. */
  void extendTo(int size) {
    Admission extension =
        new Admission(
            Admission.Kind.EXTENSION, IntStream.range(view.size(), size).boxed().toList());
    extendedSize = size;
    view = new View(view.epoch(), size, view.active());
    submit(Collective.admitting(extension));
  }

  void submit(Collective collective) {
    if (current == null) {
      begin(collective);
    } else {
      queue.add(collective);
    }
    beginQueued();
  }

  private void beginQueued() {
    for (Collective next; current == null && (next = queue.poll()) != null; ) {
      begin(next);
    }
  }

  private void begin(Collective collective) {
    if (deferred != null && !collective.isExtension()) {
      view = currentView();
      collective.sequence = -1;
      collective.fail(deferred);
      deferred = null;
      if (unfinishedExtension != null) {
        queue.addFirst(Collective.admitting(unfinishedExtension));
        unfinishedExtension = null;
      }
      return;
    }
    current = collective;
    fingerprint = collective.fingerprint();
    fault = null;
    timed = false;
    run(collective);
  }

  /** Applies the decisions that cut here, and starts the collective unless one of them ends it. */
  private void run(Collective collective) {
    for (Decision decision; (decision = unapplied.peek()) != null && decision.cut() == sequence; ) {
      unapplied.remove();
      timed &=
          decision.roster().epoch() == attempt.roster().epoch(); // A loss earns a new deadline.
      Outcome before = attempt.outcome();
      attempt.install(decision.roster());
      if (decision.verdict() != Decision.Verdict.RERUN) {
        conclude(collective, decision, before);
        return;
      }
    }
    leased = false;
    ripe = false;
    startIfReady(collective);
  }

  private boolean startIfReady(Collective collective) {
    if (isUnable(collective)
        || !door.missingFor(collective.admission, attempt.roster()).isEmpty()) {
      return false;
    }
    if (collective.admits()) {
      collective
          .input
          .segment()
          .fill(
              (byte)
                  (collective.isExtension() || door.hasCandidateFor(collective.admission) ? 1 : 0));
    }
    attempt.start(collective, sequence, fingerprint);
    return true;
  }

  private void conclude(Collective collective, Decision decision, Outcome before) {
    MusterException failure = decision.failure();
    collective.admitted = decision.admitted();
    if (collective.isExtension() && failure != null) {
      deferred = deferred != null ? deferred : failure;
      if (decision.verdict() == Decision.Verdict.MISMATCH) {
        extendedSize = extendedSize == collective.admission.size() ? 0 : extendedSize;
      } else if (collective.admission.size() > attempt.roster().size()) {
        unfinishedExtension = collective.admission;
      }
    }
    end(collective, fault == null ? failure : faultOf(collective), before);
  }

  private MusterException faultOf(Collective collective) {
    return new MusterException(collective + " failed on this rank: " + fault, fault);
  }

  private boolean isUnable(Collective collective) {
    return collective.refusal != null || fault != null;
  }

  /** Runs one duty cycle. It must not be called while this rank is frozen. */
  int doWork() {
    Collective collective = current;
    if (collective == null || !attempt.isStarted() || fault != null || ripe) {
      return 0;
    }
    try {
      int work = attempt.doWork();
      // A rank that was paused and dropped could otherwise finish on frames that its peers have
      // since undone. A one-round call looks just after it has sent, while it would wait anyway.
      boolean done = attempt.isDone();
      if (!leased && (done || attempt.isOneRound())) {
        leased = detector.isLeased(clock.getAsLong());
      }
      if (!done || !leased) {
        return work;
      }
      ripe = collective.admits() && collective.output.segment().get(ValueLayout.JAVA_BYTE, 0) != 0;
      if (ripe) {
        return 1;
      }
      attempt.keepResult();
    } catch (IllegalStateException | OutOfMemoryError e) {
      fault = e; // The tensor was closed, or there is no room for its undo copy.
      return 1;
    }
    finish(collective);
    beginQueued();
    return 1;
  }

  private void finish(Collective collective) {
    lastFinished = sequence;
    MusterException failure = fault == null ? null : faultOf(collective);
    if (attempt.isRootless()) {
      int root = collective.signature.root();
      failure =
          new RankFailedException(
              collective
                  + " failed: its root, rank "
                  + root
                  + ", is not a member. Choose a root from view().active().",
              List.of(root));
    }
    attempt.end();
    end(collective, failure, attempt.outcome());
  }

  private void end(Collective collective, @Nullable MusterException failure, Outcome outcome) {
    collective.sequence = sequence++;
    current = null;
    collective.forgetTensors();
    if (!collective.isExtension()
        && (view.epoch() != attempt.roster().epoch() || view.size() != currentSize())) {
      view = currentView();
    }
    if (failure == null) {
      collective.succeed(outcome);
    } else {
      collective.fail(failure);
    }
  }

  private int currentSize() {
    return Math.max(attempt.roster().size(), extendedSize);
  }

  private View currentView() {
    return new View(attempt.roster().epoch(), currentSize(), attempt.roster().ranks());
  }

  /** Takes the decision that ends the latest round. */
  void onDecision(Decision decision) {
    boolean inRound = sequence >= floor;
    floor = decision.floor();
    unapplied.add(decision);
    Collective collective = current;
    if (collective != null && inRound && sequence < decision.cut()) {
      try {
        attempt.adopt(decision.result());
      } catch (IllegalStateException | OutOfMemoryError e) {
        fault = e;
      }
      attempt.keepResult(decision.result());
      finish(collective);
    } else if (collective != null) {
      attempt.undo();
      run(collective);
    }
    beginQueued();
  }

  /**
   * Starts an admission whose ranks have come, and the current call's clock. Returns whether it
   * started one.
   */
  boolean tick(long nowNs) {
    Collective collective = current;
    if (collective == null) {
      return false;
    }
    // Only now, so that a quick collective need not. An extension's deadline is that of the next
    // call.
    if (!timed || (collective.isExtension() && queue.isEmpty())) {
      timed = true;
      sinceNs = nowNs;
    }
    return !attempt.isStarted() && startIfReady(collective);
  }

  /** Returns for how long the current call has waited. */
  long waitedNs(long nowNs) {
    return current != null && timed ? nowNs - sinceNs : 0;
  }

  /** Returns whether the current call is known to need a decision, whatever its deadline. */
  boolean needsDecision(Notices notices, long nowNs) {
    Collective collective = current;
    return collective != null
        && (ripe
            || notices.compare(
                attempt.roster(),
                sequence,
                fingerprint,
                isUnable(collective),
                attempt.sawMismatch(),
                waitedNs(nowNs),
                nowNs));
  }

  /** Returns the ranks that the current call is waiting for, as far as this rank knows. */
  List<Integer> awaited() {
    Collective collective = current;
    if (collective == null) {
      return List.of();
    }
    return attempt.isStarted()
        ? List.of(attempt.awaitedRank())
        : door.missingFor(collective.admission, attempt.roster());
  }

  Report report(boolean overdue, boolean throwsOnFailure) {
    Collective collective = current;
    Call call = null;
    if (collective != null) {
      String words =
          fault == null
              ? collective.toString()
              : collective + ", which failed there (" + fault + ")";
      call =
          new Call(
              fingerprint,
              words,
              isUnable(collective),
              overdue,
              collective.admission,
              ripe,
              awaited());
    }
    return new Report(
        Math.max(sequence, floor), call, attempt.keptResult(), throwsOnFailure, door.candidates());
  }

  /** Fails every collective, on this rank alone. None takes its turn, so reports stay true. */
  void abandon(Function<Object, RuntimeException> failure) {
    attempt.undo();
    for (Collective collective = current; collective != null; collective = queue.poll()) {
      collective.sequence = -1;
      collective.fail(failure.apply(collective));
    }
    current = null;
  }

  @Override
  public void close() {
    attempt.close();
  }
}
