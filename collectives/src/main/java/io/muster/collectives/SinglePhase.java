package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;

/**
 * An algorithm for a collective that is too small to be worth a {@link CommitBarrier}. A rank that
 * is done knows only that all made the same call, and has a <em>keepsake</em> from which any other
 * can complete its output.
 */
abstract class SinglePhase extends Algorithm {
  /** Has its final length from {@link #begin} on, which is the same on all ranks. */
  final Span keepsake;

  SinglePhase(Peers peers, Plan plan, Span keepsake) {
    super(peers, plan);
    this.keepsake = keepsake;
  }

  /** Works out this rank's output from a keepsake that is complete. */
  abstract void writeOutput(Workspace workspace);
}
