package io.muster.group.node;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.elastic.Admission;
import io.muster.elastic.Decision;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** What {@code extendTo} has promised, and what has come of it. */
final class PendingExtension {
  private int size;
  private @Nullable MusterException failure;
  private @Nullable Admission unfinished;

  /** Starts with the failure, if any, of the extension that admitted this rank. */
  PendingExtension(@Nullable MusterException failure) {
    this.failure = failure;
  }

  /** Returns the collective that waits for the newcomers. */
  CollectiveOp begin(int from, int to) {
    size = to;
    return CollectiveOp.admitting(
        new Admission(Admission.Kind.EXTENSION, IntStream.range(from, to).boxed().toList()));
  }

  /** Returns the size that was last promised, or zero. */
  int size() {
    return size;
  }

  void onFailed(Admission asked, Decision decision, MusterException cause) {
    failure = failure != null ? failure : cause;
    if (decision.verdict() == Decision.Verdict.MISMATCH) {
      size = size == asked.size() ? 0 : size;
    } else if (asked.size() > decision.membership().size()) {
      unfinished = asked;
    }
  }

  /** Returns whether the next collective is to throw an extension's failure. */
  boolean hasFailed() {
    return failure != null;
  }

  MusterException takeFailure() {
    MusterException taken = requireNonNull(failure);
    failure = null;
    return taken;
  }

  /** Returns an extension to try again, because it failed for another reason than its newcomers. */
  @Nullable CollectiveOp takeUnfinished() {
    Admission taken = unfinished;
    unfinished = null;
    return taken == null ? null : CollectiveOp.admitting(taken);
  }

  /** Forgets what has not been decided: after a revocation, not all members may have asked. */
  void cancel() {
    size = 0;
    failure = null;
    unfinished = null;
  }
}
