package io.muster.group.collective;

import io.muster.elastic.Membership;
import io.muster.group.membership.RevocationState;

/**
 * The collective that reopens a revoked group. On the data path it is a barrier, which a rank
 * enters only when {@link RevocationState} allows.
 */
public final class ResumeOp extends CollectiveOp {
  private static final CallLabel LABEL = CallLabel.of("resume()");

  public ResumeOp() {
    as(LABEL);
  }

  @Override
  boolean prepare(Context context, Membership membership) {
    return context.revocation().prepareToResume(context.clock().getAsLong());
  }

  /** A group that is not revoked is revoked now that all have called, and the call runs again. */
  @Override
  boolean needsDecision(Context context) {
    if (context.revocation().isRevoked()) {
      return false;
    }
    context
        .revocation()
        .revoke("A resume() has discarded what was under way.", context.clock().getAsLong());
    return true;
  }

  @Override
  void onCommitted(Context context) {
    context.revocation().onResumed();
  }
}
