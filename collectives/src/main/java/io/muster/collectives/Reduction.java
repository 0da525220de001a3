package io.muster.collectives;

import io.muster.core.ReduceOp;
import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;

/** An algorithm in which a rank combines whole sets of contributions, straight out of its links. */
abstract class Reduction extends Algorithm {
  private final Span[] operands;
  private ReduceOp op = ReduceOp.SUM;

  Reduction(Peers peers) {
    super(peers);
    operands = new Span[peers.size()];
  }

  @Override
  void begin(Signature signature, int root) {
    op = signature.op();
  }

  /** Sends this rank's input for a piece, or returns false if there is no room yet. */
  final boolean contribute(Workspace workspace, long piece, int peer) {
    Frame frame = peers.claim(peer, FrameType.CONTRIBUTION, pieces.length(piece));
    if (frame == null) {
      return false;
    }
    workspace.readInput(pieces.offset(piece), frame);
    peers.commit(peer);
    return true;
  }

  /** Reduces a piece into the output, or returns false if a contribution has not come. */
  final boolean fold(Workspace workspace, long piece) {
    int length = pieces.length(piece);
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(-distance);
      Frame frame = peers.peek(peer, FrameType.CONTRIBUTION, length);
      if (frame == null) {
        return false;
      }
      operands[peer] = frame;
    }
    workspace.reduce(op, pieces.offset(piece), length, operands, peers.size(), peers.self());
    for (int distance = 1; distance < peers.size(); distance++) {
      peers.release(peers.around(-distance));
    }
    return true;
  }
}
