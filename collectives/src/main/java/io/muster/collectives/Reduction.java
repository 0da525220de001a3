package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;

/** An algorithm in which a rank combines whole sets of contributions, straight out of its links. */
abstract class Reduction extends Algorithm {
  private static final int WINDOW = 2;
  private static final int DEEP_WINDOW = 16;
  private static final int DEEP_BURST = 4;

  final Pieces pieces = new Pieces();

  /** One piece from each peer, once {@link #collectOperands} has said so. */
  final Span[] operands;

  /** How many pieces a rank may send each peer beyond those that it has folded. */
  int window;

  /** How many it sends, or folds, at a time. On a socket, they share a system call. */
  int burst;

  Reduction(Peers peers, Plan plan) {
    super(peers, plan);
    operands = new Span[peers.size()];
  }

  /** Suits the window and the burst to the links. */
  final void pace() {
    boolean deep = pieces.count() > 1 && peers.isDeep();
    window = deep ? DEEP_WINDOW : WINDOW;
    burst = deep ? DEEP_BURST : 1;
  }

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

  /** Finds every peer's next contribution, or returns false if one has not come. */
  final boolean collectOperands(int length) {
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(-distance);
      Frame frame = peers.peek(peer, FrameType.CONTRIBUTION, length);
      if (frame == null) {
        return false;
      }
      operands[peer] = frame;
    }
    return true;
  }

  final void releaseOperands() {
    for (int distance = 1; distance < peers.size(); distance++) {
      peers.release(peers.around(-distance));
    }
  }

  /** Reduces a piece into the output, or returns false if a contribution has not come. */
  final boolean fold(Workspace workspace, long inputOffset, long outputOffset, int length) {
    if (!collectOperands(length)) {
      return false;
    }
    if (length > 0) {
      workspace.reduce(inputOffset, outputOffset, length, operands, peers.self());
    }
    releaseOperands();
    return true;
  }
}
