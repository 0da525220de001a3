package io.muster.group.collective;

import static java.util.Objects.requireNonNull;

import io.muster.core.MusterException;
import io.muster.elastic.Admission;
import io.muster.elastic.Decision;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * What {@code extendTo} has asked for, and what has come of it. That call returns at once, and an
 * {@link AdmitOp} waits for the newcomers in the background.
 */
final class PendingExtension {
  /** The size that was last asked for, or zero. */
  private int size;

  /** What the program's next collective is to throw. */
  private @Nullable MusterException failure;

  /** An admission to run again, because it failed for another reason than its newcomers. */
  private @Nullable Admission retry;

  /** Starts with the failure, if any, of the extension that admitted this rank. */
  PendingExtension(@Nullable MusterException failure) {
    this.failure = failure;
  }

  /** Returns the collective that waits for the newcomers of a growth from one size to another. */
  CollectiveOp begin(int from, int to) {
    size = to;
    return new AdmitOp(
        new Admission(Admission.Kind.EXTENSION, IntStream.range(from, to).boxed().toList()));
  }

  int size() {
    return size;
  }

  void onFailed(Admission asked, Decision decision, MusterException cause) {
    failure = failure != null ? failure : cause;
    if (decision.verdict() == Decision.Verdict.MISMATCH) {
      size = size == asked.size() ? 0 : size;
    } else if (asked.size() > decision.membership().size()) {
      retry = asked;
    }
  }

  boolean hasFailed() {
    return failure != null;
  }

  MusterException takeFailure() {
    MusterException taken = requireNonNull(failure);
    failure = null;
    return taken;
  }

  @Nullable CollectiveOp takeRetry() {
    Admission taken = retry;
    retry = null;
    return taken == null ? null : new AdmitOp(taken);
  }

  /** Forgets what has not been decided: after a revocation, not all members may have asked. */
  void cancel() {
    size = 0;
    failure = null;
    retry = null;
  }
}
