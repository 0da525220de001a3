package io.muster.collectives;

import io.muster.core.workspace.Workspace;

/** A way to run a collective, as a state machine that never blocks. It is reused for the next. */
abstract class Algorithm {
  final Peers peers;
  final Plan plan;

  Algorithm(Peers peers, Plan plan) {
    this.peers = peers;
    this.plan = plan;
  }

  /** Starts over, with what the plan now says. */
  abstract void begin();

  /** Moves a few chunks, and returns how many. */
  abstract int doWork(Workspace workspace);

  /** Returns whether this rank holds its result, and has sent all that it owes. */
  abstract boolean isDone();
}
