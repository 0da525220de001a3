package io.muster.collectives;

import io.muster.core.workspace.Workspace;

/**
 * An algorithm for a collective that is too small to be worth a {@link CommitBarrier}. A rank that
 * is done knows only that all made the same call. So it keeps a <em>retained result</em>, from
 * which any other rank can complete its output after a failure. That has the same length on all
 * ranks, from the start of the collective on.
 */
interface SinglePhase {
  /** Works out this rank's output from a retained result that is complete. */
  void writeOutput(Workspace workspace);
}
