package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;

/**
 * An algorithm in which a rank combines whole sets of contributions, straight out of its links or
 * their boards.
 */
abstract class Reduction extends Algorithm {
  /** The most pieces that a rank sends each peer beyond those that it has folded. */
  static final int MAX_WINDOW = 16;

  /** Those pieces together are no longer than this. */
  static final int MAX_WINDOW_BYTES = MAX_WINDOW * Frame.MAX_PAYLOAD_BYTES;

  /** The longest piece where ranks can have boards. Each piece is a trip through cold Java code. */
  private static final int LONG_PIECE_BYTES = 8 * Frame.MAX_PAYLOAD_BYTES;

  static final int NO_LIMIT = Integer.MAX_VALUE;

  /** How many pieces it sends, or folds, at a time. They share a fence, or a system call. */
  static final int BURST = 4;

  final ChunkChannel courier;
  final Chunks pieces = new Chunks();

  /** One piece from each peer, once {@link ChunkChannel#collect} has said so. */
  final Span[] operands;

  /** How many pieces a rank may send each peer beyond those that it has folded. */
  int window;

  /** How much of the next piece has been folded. */
  private int foldedOfPiece;

  Reduction(Peers peers, Plan plan, ChunkChannel courier) {
    super(peers, plan);
    this.courier = courier;
    operands = new Span[peers.size()];
  }

  /** Moves a few pieces, and returns how many. */
  abstract int movePieces(Workspace workspace);

  /** A frame that moves only a part of a piece is work too. */
  @Override
  final int doWork(Workspace workspace) {
    return movePieces(workspace) + (courier.takeHasRead() ? 1 : 0);
  }

  /**
   * Cuts the tensor as {@link Chunks#cut} does, and sets the window, which is wider if frames take
   * long to cross.
   */
  final void cut(long bytes, int ways, int minBytes, int windowWithinHost) {
    pieces.cut(
        bytes,
        ways,
        minBytes,
        courier.suitsLongPieces() ? LONG_PIECE_BYTES : Frame.MAX_PAYLOAD_BYTES);
    window =
        pieces.count() > 1 && peers.isDeep()
            ? maxWindow()
            : Math.min(windowWithinHost, maxWindow());
    foldedOfPiece = 0;
  }

  /** Returns whom the n-th frame goes to, when each peer is sent one in turn. */
  final int peerOfFrame(int n) {
    return peers.around(n % (peers.size() - 1) + 1);
  }

  /** Returns which of its piece's frames that is. */
  final int indexOfFrame(int n) {
    return n / (peers.size() - 1);
  }

  /** Returns the widest window that any rank may have in this collective. */
  final int maxWindow() {
    return Math.min(MAX_WINDOW, MAX_WINDOW_BYTES / pieces.pieceBytes());
  }

  /**
   * Reduces as much of a piece into the output as has come, and returns whether that was all of it.
   *
   * @param limit how much of the piece may be overwritten yet, in whole frames
   * @param boardOffset where on this rank's board, if it has one, the result goes too; or -1
   */
  final boolean fold(
      Workspace workspace,
      long inputOffset,
      long outputOffset,
      int length,
      int limit,
      long boardOffset) {
    for (int come;
        foldedOfPiece < limit && (come = courier.collect(operands, length, foldedOfPiece)) >= 0; ) {
      int bytes = Math.min(come, limit - foldedOfPiece);
      int done = foldedOfPiece;
      Span room = boardOffset < 0 ? null : courier.resultRoom(boardOffset + done, bytes);
      workspace.reduce(
          inputOffset + done, outputOffset + done, bytes, operands, peers.self(), room, true);
      courier.releaseAll(bytes);
      if (done + bytes == length) {
        foldedOfPiece = 0;
        return true;
      }
      foldedOfPiece += bytes;
    }
    return false;
  }
}
