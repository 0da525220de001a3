package io.muster.collectives;

import io.muster.core.memory.Workspace;

/** A way to run a collective, as a state machine that never blocks. It is reused for the next. */
abstract class Algorithm {
  final Peers peers;
  final Pieces pieces = new Pieces();

  Algorithm(Peers peers) {
    this.peers = peers;
  }

  /** Starts over. The root, if there is one, is given by its place among the peers. */
  abstract void begin(Signature signature, int root);

  /** Moves a few pieces, and returns how many. */
  abstract int doWork(Workspace workspace);

  /** Returns whether this rank holds its result, and has sent all that it owes. */
  abstract boolean isDone();
}
