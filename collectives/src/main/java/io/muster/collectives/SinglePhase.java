package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.workspace.Workspace;

/**
 * An algorithm for a collective that is too small to be worth a {@link CommitBarrier}. A rank that
 * is done knows only that all made the same call, and has a <em>retained result</em> from which any
 * other can complete its output.
 */
abstract class SinglePhase extends Algorithm {
  /** Has its final length from {@link #begin} on, which is the same on all ranks. */
  final Span retainedResult;

  SinglePhase(Peers peers, Plan plan, Span retainedResult) {
    super(peers, plan);
    this.retainedResult = retainedResult;
  }

  /** Works out this rank's output from a retained result that is complete. */
  abstract void writeOutput(Workspace workspace);
}
