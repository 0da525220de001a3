package io.muster.collectives;

import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;

/** A way to run a collective, as a state machine that never blocks. It is reused for the next. */
abstract class Algorithm {
  final Peers peers;
  final Plan plan;
  final Pieces pieces = new Pieces();

  Algorithm(Peers peers, Plan plan) {
    this.peers = peers;
    this.plan = plan;
  }

  /** Starts over, with what the plan now says. */
  abstract void begin();

  /** Moves a few pieces, and returns how many. */
  abstract int doWork(Workspace workspace);

  /** Returns whether this rank holds its result, and has sent all that it owes. */
  abstract boolean isDone();

  /** Sends a piece of the input, or returns false if there is no room yet. */
  final boolean contribute(Workspace workspace, int peer, long offset, int length) {
    Frame frame = peers.claim(peer, FrameType.CONTRIBUTION, length);
    if (frame == null) {
      return false;
    }
    if (length > 0) {
      workspace.readInput(offset, frame);
    }
    peers.commit(peer);
    return true;
  }
}
