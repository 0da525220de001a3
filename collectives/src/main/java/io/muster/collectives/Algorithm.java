package io.muster.collectives;

import io.muster.core.workspace.Workspace;

/**
 * A way to run a collective, as a state machine that never blocks. It is reused for the next
 * collective: each subclass has a {@code begin} method that starts over with what the plan now
 * says.
 *
 * <p>In the subclasses' comments, {@code n} is the number of ranks and {@code S} the bytes of the
 * whole tensor. A <em>step</em> is one frame's trip from a rank to another.
 */
abstract class Algorithm {
  final ChunkChannel channel;
  final Plan plan;

  Algorithm(ChunkChannel channel, Plan plan) {
    this.channel = channel;
    this.plan = plan;
  }

  /** Moves a few frames, and returns zero if it could not. */
  abstract int doWork(Workspace workspace);

  /** Returns whether this rank holds its result, and has sent all that it owes. */
  abstract boolean isDone();
}
