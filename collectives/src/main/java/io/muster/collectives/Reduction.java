package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;

/**
 * An algorithm in which a rank combines whole sets of contributions, straight out of its links or
 * their boards.
 */
abstract class Reduction extends Algorithm {
  static final int MAX_WINDOW = 16;

  /** How many pieces it sends, or folds, at a time. They share a fence, or a system call. */
  static final int BURST = 4;

  final Courier courier;
  final Pieces pieces = new Pieces();

  /** One piece from each peer, once {@link Courier#collect} has said so. */
  final Span[] operands;

  /** How many pieces a rank may send each peer beyond those that it has folded. */
  int window;

  Reduction(Peers peers, Plan plan, Courier courier) {
    super(peers, plan);
    this.courier = courier;
    operands = new Span[peers.size()];
  }

  /** Sets the window, which is wider if frames take long to cross. */
  final void pace(int withinHost) {
    window = pieces.count() > 1 && peers.isDeep() ? MAX_WINDOW : withinHost;
  }

  /** Reduces a piece into the output, or returns false if a contribution has not come. */
  final boolean fold(Workspace workspace, long inputOffset, long outputOffset, int length) {
    if (!courier.collect(operands, length)) {
      return false;
    }
    if (length > 0) {
      workspace.reduce(inputOffset, outputOffset, length, operands, peers.self());
    }
    courier.releaseAll();
    return true;
  }
}
