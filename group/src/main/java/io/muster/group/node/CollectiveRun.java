package io.muster.group.node;

import io.muster.core.MusterException;
import io.muster.core.RankFailedException;
import io.muster.elastic.JoinRequests;
import io.muster.elastic.MismatchDetector;
import io.muster.elastic.PendingCall;
import java.lang.foreign.ValueLayout;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** The collective whose turn it is, through all its attempts. It is reused for the next. */
final class CollectiveRun {
  private final NodeContext context;
  private final Attempt attempt;
  private final JoinRequests joinRequests;
  private final RevocationState revocations;

  private CollectiveOp collective = CollectiveOp.fence();
  private long sequence;
  private long fingerprint;
  private @Nullable Throwable fault;
  private boolean leased;
  private boolean readyToAdmit;
  private boolean timed;
  private long sinceNs;

  CollectiveRun(
      NodeContext context,
      Attempt attempt,
      JoinRequests joinRequests,
      RevocationState revocations) {
    this.context = context;
    this.attempt = attempt;
    this.joinRequests = joinRequests;
    this.revocations = revocations;
  }

  void begin(CollectiveOp next, long sequence, CollectiveOp.@Nullable SecondPhase secondPhase) {
    if (collective != next) {
      collective = next;
    }
    this.sequence = sequence;
    fault = null;
    timed = false;
    try {
      if (secondPhase != null) {
        secondPhase.prepare(next);
      }
    } catch (IllegalStateException | OutOfMemoryError e) {
      fault = e;
    }
    fingerprint = next.fingerprint();
  }

  /** Starts an attempt, unless it is waiting for something else than its peers' frames. */
  boolean startIfReady() {
    leased = false;
    readyToAdmit = false;
    if (isUnable()
        || !joinRequests.missingFor(collective.admission, attempt.membership()).isEmpty()
        || (collective.role == CollectiveOp.Role.RESUME && !revocations.prepareToResume())) {
      return false;
    }
    if (collective.admits()) {
      boolean anyone =
          collective.isExtension() || joinRequests.hasCandidateFor(collective.admission);
      collective.input.segment().fill((byte) (anyone ? 1 : 0));
    }
    attempt.start(collective, sequence, fingerprint);
    return true;
  }

  private boolean isUnable() {
    return collective.refusal != null || fault != null;
  }

  /** Runs one duty cycle, and returns its work; or -1 if the collective has finished. */
  int doWork() {
    if (!attempt.isStarted() || fault != null || readyToAdmit) {
      return 0;
    }
    try {
      int work = attempt.doWork();
      // A rank that was paused and dropped could otherwise finish on frames that its peers have
      // since undone. A one-round call looks just after it has sent, while it would wait anyway.
      boolean done = attempt.isDone();
      if (!leased && (done || attempt.isSinglePhase())) {
        long nowNs = context.clock().getAsLong();
        collective.stamp(nowNs);
        leased = context.detector().isLeased(nowNs);
      }
      if (!done || !leased) {
        return work;
      }
      if (needsDecisionFirst()) {
        return 1;
      }
      attempt.keep();
      return -1;
    } catch (IllegalStateException | MusterException | OutOfMemoryError e) {
      fault = e; // The tensor was closed, there is no room for its undo copy, or its device failed.
      return 1;
    }
  }

  private boolean needsDecisionFirst() {
    if (collective.role == CollectiveOp.Role.RESUME && !revocations.isRevoked()) {
      revocations.revoke(
          "A resume() has discarded what was under way.", context.clock().getAsLong());
      return true;
    }
    readyToAdmit =
        collective.admits() && collective.output.segment().get(ValueLayout.JAVA_BYTE, 0) != 0;
    return readyToAdmit;
  }

  /** Restores the input, and ends the attempt. */
  void undo() {
    try {
      attempt.undo();
    } catch (MusterException e) {
      fault = fault != null ? fault : e;
    }
  }

  /** Completes the output from the retained result of a rank that has finished. */
  void adopt(byte[] retainedResult) {
    try {
      attempt.adopt(retainedResult);
    } catch (IllegalStateException | OutOfMemoryError e) {
      fault = e;
    }
  }

  /** Returns what a collective throws that has finished. */
  @Nullable MusterException failure() {
    if (!attempt.isRootless()) {
      return failureOr(null);
    }
    int root = collective.signature.root();
    return new RankFailedException(
        collective
            + " failed: its root, rank "
            + root
            + ", is not a member. Choose a root from view().active().",
        List.of(root));
  }

  /** Returns this rank's own failure, if it has one, or else the agreed one. */
  @Nullable MusterException failureOr(@Nullable MusterException agreed) {
    return fault == null
        ? agreed
        : new MusterException(collective + " failed on this rank: " + fault, fault);
  }

  /** Gives the collective a new deadline. */
  void restartClock() {
    timed = false;
  }

  /** Starts the clock, and an attempt that had to wait. Returns whether it started one. */
  boolean tick(long nowNs) {
    if (!timed) {
      timed = true;
      sinceNs = nowNs;
      collective.stamp(nowNs);
    }
    return !attempt.isStarted() && startIfReady();
  }

  long waitedNs(long nowNs) {
    return timed ? nowNs - sinceNs : 0;
  }

  /** Returns whether the call is known to need a decision, whatever its deadline. */
  boolean needsDecision(MismatchDetector mismatchDetector, long nowNs) {
    return readyToAdmit
        || mismatchDetector.compare(
            attempt.membership(),
            sequence,
            fingerprint,
            isUnable(),
            attempt.sawMismatch(),
            waitedNs(nowNs),
            nowNs);
  }

  /** Returns the ranks that the attempt is waiting for, who may be waiting for others in turn. */
  List<Integer> awaited() {
    return attempt.isStarted()
        ? attempt.awaitedRanks()
        : joinRequests.missingFor(collective.admission, attempt.membership());
  }

  PendingCall call(boolean overdue) {
    String words =
        fault == null ? collective.toString() : collective + ", which failed there (" + fault + ")";
    return new PendingCall(
        collective.terms(words),
        isUnable(),
        overdue,
        collective.admission,
        readyToAdmit,
        awaited());
  }
}
