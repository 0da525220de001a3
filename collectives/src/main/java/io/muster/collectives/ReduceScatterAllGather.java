package io.muster.collectives;

import io.muster.core.memory.Span;
import io.muster.core.memory.Workspace;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import java.util.Arrays;

/**
 * An all-reduce or a reduce in two hops, which moves the least data: a reduce-scatter, then an
 * all-gather or a gather.
 *
 * <p>A <em>block</em> is {@code n} pieces in a row, and rank {@code r} <em>owns</em> the r-th of
 * each. Ranks <em>contribute</em> a piece to its owner, who <em>folds</em> it and <em>shares</em>
 * the result, which the others <em>collect</em>. The four stages run a few blocks apart, so a block
 * is still in cache when its result comes back. A tensor too small for {@code n} pieces has fewer
 * owners.
 *
 * <p>A rank contributes at most a window ahead of what it has shared, and lanes keep order. So
 * whoever contributes to block {@code b} has collected the results of two windows earlier, and
 * their owner, once it can fold {@code b}, may reuse their place on its board.
 */
final class ReduceScatterAllGather extends Reduction {
  static final int MIN_PIECE_BYTES = 4096;

  /** A wider one pushes a block out of cache before its result comes back. */
  private static final int WINDOW = 4;

  /** For each owner, the next of its pieces to collect. */
  private final long[] nextToCollect;

  /** For each owner, how much of that piece has been collected. */
  private final int[] collectedOfPiece;

  private long contributedBlocks;
  private int contributedFrames;
  private long foldedBlocks;
  private long sharedBlocks;
  private int sharedFrames;
  private long unfinishedPieces;

  /** Whether this rank has an output. */
  private boolean collects;

  ReduceScatterAllGather(Peers peers, Plan plan, ChunkChannel courier) {
    super(peers, plan, courier);
    nextToCollect = new long[peers.size()];
    collectedOfPiece = new int[peers.size()];
  }

  @Override
  void begin() {
    cut(plan.byteSize(), peers.size(), MIN_PIECE_BYTES, WINDOW);
    Arrays.setAll(nextToCollect, owner -> owner);
    Arrays.fill(collectedOfPiece, 0);
    if (pieces.count() >= peers.size()) {
      peers.prepareLinks();
    }
    contributedBlocks = 0;
    contributedFrames = 0;
    foldedBlocks = 0;
    sharedBlocks = 0;
    sharedFrames = 0;
    collects = plan.flows(peers.self(), peers.self());
    unfinishedPieces =
        collects ? pieces.count() : Math.ceilDiv(pieces.count() - peers.self(), peers.size());
  }

  @Override
  int movePieces(Workspace workspace) {
    int work = 0;
    for (int i = 0, moved = 1; i < BURST && moved > 0; i++) {
      moved = step(workspace);
      work += moved;
    }
    return work;
  }

  private int step(Workspace workspace) {
    int work = contributeBlock(workspace);
    return collects
        ? work + foldBlock(workspace) + shareBlock(workspace) + collect(workspace)
        : work + foldForRoot(workspace);
  }

  private long piece(long block, int owner) {
    return block * peers.size() + owner;
  }

  private int contributeBlock(Workspace workspace) {
    if (piece(contributedBlocks, 0) >= pieces.count()
        || contributedBlocks >= sharedBlocks + window) {
      return 0;
    }
    int work = 0;
    int frames = (peers.size() - 1) * courier.contributionFrames(workspace, pieces.pieceBytes());
    for (; contributedFrames < frames; contributedFrames++, work++) {
      int owner = peerOfFrame(contributedFrames);
      long piece = piece(contributedBlocks, owner);
      if (piece < pieces.count()
          && !courier.contribute(
              workspace,
              owner,
              pieces.offset(piece),
              pieces.length(piece),
              indexOfFrame(contributedFrames))) {
        return work;
      }
    }
    contributedFrames = 0;
    contributedBlocks++;
    return work + 1;
  }

  private int foldBlock(Workspace workspace) {
    long piece = piece(foldedBlocks, peers.self());
    long offset = pieces.offset(piece);
    if (piece >= pieces.count()
        || !fold(
            workspace, offset, offset, pieces.length(piece), NO_LIMIT, boardOffset(foldedBlocks))) {
      return 0;
    }
    foldedBlocks++;
    return 1;
  }

  /** Returns where on its owner's board the result of a block's piece is put. */
  private long boardOffset(long block) {
    return block % (2L * maxWindow()) * pieces.pieceBytes();
  }

  /**
   * Folds straight into the link, because this rank's tensor must stay as it is. A reduce has no
   * long pieces.
   */
  private int foldForRoot(Workspace workspace) {
    long piece = piece(foldedBlocks, peers.self());
    Frame frame =
        piece < pieces.count() && courier.collect(operands, pieces.length(piece), 0) >= 0
            ? peers.claim(plan.root(), FrameType.RESULT, pieces.length(piece))
            : null;
    if (frame == null) {
      return 0;
    }
    workspace.reduceInto(frame, pieces.offset(piece), operands, peers.self());
    peers.commit(plan.root());
    courier.releaseAll(pieces.length(piece));
    foldedBlocks++;
    sharedBlocks++;
    unfinishedPieces--;
    return 1;
  }

  private int shareBlock(Workspace workspace) {
    if (sharedBlocks == foldedBlocks) {
      return 0;
    }
    long piece = piece(sharedBlocks, peers.self());
    int work = 0;
    int frames = (peers.size() - 1) * courier.resultFrames(pieces.length(piece));
    for (; plan.root() < 0 && sharedFrames < frames; sharedFrames++, work++) {
      if (!courier.share(
          workspace,
          peerOfFrame(sharedFrames),
          boardOffset(sharedBlocks),
          pieces.offset(piece),
          pieces.length(piece),
          indexOfFrame(sharedFrames))) {
        return work;
      }
    }
    sharedFrames = 0;
    sharedBlocks++;
    unfinishedPieces--;
    return work + 1;
  }

  private int collect(Workspace workspace) {
    int work = 0;
    for (int distance = 1; distance < peers.size(); distance++) {
      int owner = peers.around(-distance);
      work += nextToCollect[owner] < pieces.count() && collect(workspace, owner) ? 1 : 0;
    }
    return work;
  }

  /** Copies as much of an owner's next result as has come, and returns whether that was all. */
  private boolean collect(Workspace workspace, int owner) {
    long piece = nextToCollect[owner];
    int length = pieces.length(piece);
    while (collectedOfPiece[owner] < length) {
      Span result = courier.peek(owner, FrameType.RESULT, length, collectedOfPiece[owner]);
      if (result == null) {
        return false;
      }
      workspace.writeOutput(pieces.offset(piece) + collectedOfPiece[owner], result);
      collectedOfPiece[owner] += result.length();
      courier.release(owner, result.length());
    }
    collectedOfPiece[owner] = 0;
    nextToCollect[owner] += peers.size();
    unfinishedPieces--;
    return true;
  }

  @Override
  boolean isDone() {
    return unfinishedPieces == 0 && piece(contributedBlocks, 0) >= pieces.count();
  }
}
