package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.collectives.Collectives;
import io.muster.collectives.Peers;
import io.muster.core.MusterException;
import io.muster.core.Outcome;
import io.muster.core.memory.Device;
import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.elastic.Arbiter;
import io.muster.elastic.Report;
import io.muster.elastic.Verdict;
import io.muster.transport.Frame;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** Runs a group's collectives one at a time, in call order, and undoes those that fail. */
final class Sequencer implements AutoCloseable {
  private static final long NOTICE_AFTER_NS = TimeUnit.MILLISECONDS.toNanos(100);

  private final Peers peers;
  private final Collectives collectives;
  private final Arbiter arbiter;
  private final Outcome outcome;
  private final long timeoutNs;
  private final Workspace workspace = Device.HOST.newWorkspace(Frame.MAX_PAYLOAD_BYTES);
  private final ArrayDeque<Collective> queue = new ArrayDeque<>();

  /** The output of the last finished collective, if it took one round. */
  private final Span lastResult = Span.allocate(Collectives.MAX_ONE_ROUND_BYTES).resize(0);

  private long lastFinished = -1;
  private long sequence;
  private @Nullable Collective current;
  private @Nullable Throwable fault;
  private boolean timed;
  private boolean noticeGiven;
  private long sinceNs;

  Sequencer(Peers peers, Arbiter arbiter, Outcome outcome, long timeoutNs) {
    this.peers = peers;
    this.arbiter = arbiter;
    this.outcome = outcome;
    this.timeoutNs = timeoutNs;
    collectives = new Collectives(peers);
  }

  void submit(Collective collective) {
    if (current == null) {
      begin(collective);
    } else {
      queue.add(collective);
    }
  }

  private void begin(Collective collective) {
    current = collective;
    timed = false;
    noticeGiven = false;
    peers.begin(sequence, collective.signature.fingerprint());
    workspace.begin(collective.input, collective.output, collective.signature.dtype());
    collectives.begin(collective.signature);
  }

  boolean isIdle() {
    return current == null;
  }

  long sequence() {
    return sequence;
  }

  int awaited() {
    return peers.awaited();
  }

  int doWork() {
    Collective collective = current;
    if (collective == null || isUnable(collective) || arbiter.isUnderInquiry(sequence)) {
      return 0;
    }
    try {
      int work = collectives.doWork(workspace);
      if (!collectives.isDone()) {
        return work;
      }
      keepResult(collective);
    } catch (IllegalStateException | OutOfMemoryError e) {
      fault = e; // The tensor was closed, or there is no room for its undo copy.
      return 1;
    }
    succeed(collective);
    return 1;
  }

  private boolean isUnable(Collective collective) {
    return collective.refusal != null || fault != null;
  }

  /** Minds deadlines and inquiries. Returns how many collectives that ended. */
  int tick(long nowNs) {
    int ended = 0;
    while (current != null && review(current, nowNs)) {
      ended++;
    }
    if (!arbiter.isCalm(sequence)) {
      arbiter.reportAbsence(current == null ? sequence : sequence + 1);
    }
    return ended;
  }

  private boolean review(Collective collective, long nowNs) {
    if (!timed) {
      timed = true; // Only now, so that a quick collective never reads the clock.
      sinceNs = nowNs;
    }
    long fingerprint = collective.signature.fingerprint();
    if (!noticeGiven && nowNs - sinceNs >= NOTICE_AFTER_NS) {
      noticeGiven = true;
      arbiter.giveNotice(sequence, fingerprint);
    }
    boolean troubled = isUnable(collective) || peers.sawMismatch();
    if (!troubled && nowNs - sinceNs < timeoutNs && arbiter.isCalm(sequence)) {
      return false;
    }
    Verdict verdict =
        arbiter.review(
            sequence,
            fingerprint,
            () -> report(collective),
            troubled,
            nowNs - sinceNs >= timeoutNs,
            nowNs);
    switch (verdict) {
      case Verdict.Stands(byte[] result) -> {
        if (!collectives.holdsResult()) {
          workspace.writeOutput(
              0, new Span().point(MemorySegment.ofArray(result), 0, result.length));
        }
        keepResult(collective);
        succeed(collective);
      }
      case Verdict.Fails(RuntimeException failure) ->
          fail(
              collective,
              fault == null
                  ? failure
                  : new MusterException(collective + " failed on this rank: " + fault, fault));
      case null -> {}
    }
    return verdict != null;
  }

  private Report report(Collective collective) {
    Report.Standing standing =
        isUnable(collective) ? Report.Standing.UNABLE : Report.Standing.CALLED;
    String call =
        fault == null ? collective.toString() : collective + ", which failed there (" + fault + ")";
    return new Report(
        sequence, standing, collective.signature.fingerprint(), call, peers.awaited(), new byte[0]);
  }

  Report lastFinished() {
    return Report.finished(lastFinished, lastResult.toByteArray());
  }

  private void keepResult(Collective collective) {
    if (collectives.isOneRound()) {
      workspace.readOutput(0, lastResult.resize((int) collective.signature.byteSize()));
    } else {
      lastResult.resize(0);
    }
  }

  private void succeed(Collective collective) {
    lastFinished = sequence;
    advance();
    collective.succeed(outcome);
  }

  private void fail(Collective collective, RuntimeException failure) {
    workspace.undo();
    advance();
    collective.fail(failure);
  }

  private void advance() {
    workspace.end();
    requireNonNull(current).forgetTensors();
    sequence++;
    current = null;
    fault = null;
    Collective next = queue.poll();
    if (next != null) {
      begin(next);
    }
  }

  /** Fails every collective, on this rank alone. */
  void failAll(Function<Object, RuntimeException> failure) {
    while (current != null) {
      fail(current, failure.apply(current));
    }
  }

  @Override
  public void close() {
    workspace.close();
  }
}
