package io.muster.group.collective;

import io.muster.core.View;
import io.muster.core.internal.Operation;

/** Observes the collectives of one group. */
public interface CollectiveListener {
  /** An operation has been started, by the program or by the group on its behalf. */
  void onStart(Operation<?> operation);

  /** The view that the program sees has changed. */
  default void onViewApplied(View view) {}

  /** A decision that admits ranks has taken effect. */
  default void onAdmissionApplied() {}

  /** The current collective has been undone, and will run again. */
  void onRerun();

  /**
   * The collective with this sequence number has left the undisturbed path; see {@link
   * CollectiveState}.
   */
  void onTransition(long sequence, CollectiveState from, CollectiveState to, String reason);
}
