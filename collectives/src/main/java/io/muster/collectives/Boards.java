package io.muster.collectives;

import static java.util.Objects.requireNonNull;

import io.muster.core.memory.Workspace;
import io.muster.transport.Board;
import io.muster.transport.Frame;
import io.muster.transport.FrameType;
import java.lang.foreign.MemorySegment;
import org.jspecify.annotations.Nullable;

/**
 * Runs a large all-reduce among a few ranks of one host on their {@link Board}s.
 *
 * <p>A rank that works in place must copy its input anyway, to be able to undo. With that copy on a
 * board, the others reduce straight out of it. A result is put on the board once, in one of its
 * {@link #SLOTS}, for all to collect. Frames then only say where on the board a piece is.
 *
 * <p>Each rank decides alone whether to have a board, and makes one when a size comes a second
 * time. It <em>offers</em> that ahead of its contributions, and the others <em>answer</em> behind
 * their last piece. If all could map it, the board is <em>shown</em> from the next call on.
 *
 * <p>No undo copy is overwritten under a reader. The next collective starts only when all hold
 * their result, and any other ending starts a new round, with new boards.
 */
final class Boards extends Algorithm implements AutoCloseable {
  /** See {@link ScatteredReduction} for why this many are enough. */
  static final int SLOTS = 2 * Reduction.MAX_WINDOW;

  static final int SLOT_BYTES = 32 * 1024;

  /** Where the undo copy starts. */
  static final long UNDO_OFFSET = (long) SLOTS * SLOT_BYTES;

  private static final long MIN_BYTES = 64 * 1024;

  private static final long GRANULE_BYTES = 64 * 1024;

  private final @Nullable Board[] theirs;

  /** The answer that is owed to each peer's offer. */
  private final @Nullable FrameType[] answers;

  private @Nullable Board own;
  private @Nullable Workspace borrower;
  private @Nullable Algorithm reduction;

  /** The largest board that this rank has had a use for, and the least that it could not have. */
  private long wantedBytes;

  private long deniedBytes = Long.MAX_VALUE;

  /** The collectives since an all-reduce that is too large for its board to be kept. */
  private int callsSinceLarge = Workspace.PATIENCE_CALLS;

  private boolean shown;
  private boolean prepared;
  private boolean offering;
  private int offered;
  private int answered;
  private boolean done = true;

  Boards(Peers peers, Plan plan) {
    super(peers, plan);
    theirs = new Board[peers.size()];
    answers = new FrameType[peers.size()];
  }

  /** Returns whether an all-reduce is large enough, and all its ranks hear from each other. */
  boolean suit() {
    return peers.size() > 1 && peers.size() <= HoldRound.RADIX && plan.byteSize() >= MIN_BYTES;
  }

  Algorithm around(Algorithm reduction) {
    this.reduction = reduction;
    return this;
  }

  /** Gives back large boards that are no longer used. All ranks do so at the same collective. */
  void onCollective() {
    if (plan.byteSize() > Workspace.KEPT_BYTES && plan.kind() == Signature.Kind.ALL_REDUCE) {
      callsSinceLarge = 0;
    } else if (callsSinceLarge < Workspace.PATIENCE_CALLS
        && ++callsSinceLarge == Workspace.PATIENCE_CALLS) {
      closeAbove(bytesFor(Workspace.KEPT_BYTES));
    }
  }

  private static long bytesFor(long undoBytes) {
    return UNDO_OFFSET + Math.ceilDiv(undoBytes, GRANULE_BYTES) * GRANULE_BYTES;
  }

  /** Returns this rank's board if the peers can read it in this collective. */
  @Nullable MemorySegment shown() {
    return shown && !done ? requireNonNull(own).memory() : null;
  }

  /** Returns a peer's board, which is empty if it has offered none. */
  MemorySegment of(int peer) {
    Board board = theirs[peer];
    return board == null ? MemorySegment.NULL : board.memory();
  }

  @Override
  void begin() {
    requireNonNull(reduction).begin();
    prepared = false;
    done = false;
  }

  @Override
  int doWork(Workspace workspace) {
    if (!prepared) {
      prepare(workspace);
      prepared = true;
    }
    Algorithm running = requireNonNull(reduction);
    if (offering && offered < peers.size() - 1) {
      return offer(peers.around(offered + 1));
    }
    if (running.isDone()) {
      return settle();
    }
    int work = running.doWork(workspace);
    return work > 0 ? work : takeOffers();
  }

  private void prepare(Workspace workspace) {
    long bytes = bytesFor(workspace.isInPlace() ? plan.byteSize() : 0);
    if (bytes <= wantedBytes
        && bytes < deniedBytes
        && (own == null || own.memory().byteSize() < bytes)) {
      Board.Maker maker = peers.boardMaker();
      if (maker == null || !replaceOwn(maker, bytes, workspace)) {
        deniedBytes = bytes;
      }
    }
    wantedBytes = Math.max(wantedBytes, bytes);
  }

  /** Frees first what the new board replaces, so that the rank never holds both. */
  private boolean replaceOwn(Board.Maker maker, long bytes, Workspace workspace) {
    if (!maker.hasRoom(bytes, own == null ? 0 : own.memory().byteSize())) {
      return false;
    }
    closeOwn();
    workspace.keepUndoCopiesIn(MemorySegment.NULL);
    own = maker.create(bytes);
    if (own == null) {
      return false;
    }
    borrower = workspace;
    workspace.keepUndoCopiesIn(own.memory().asSlice(UNDO_OFFSET));
    offering = true;
    offered = 0;
    answered = 0;
    return true;
  }

  private int offer(int peer) {
    if (!peers.sendNumber(peer, FrameType.OFFER, requireNonNull(own).id())) {
      return 0;
    }
    offered++;
    return 1;
  }

  private int takeOffers() {
    int work = 0;
    for (int distance = 1; distance < peers.size(); distance++) {
      int peer = peers.around(distance);
      Frame offer =
          peers.hasSent(peer, FrameType.OFFER)
              ? peers.peek(peer, FrameType.OFFER, Long.BYTES)
              : null;
      if (offer != null) {
        closeTheirs(peer);
        Board.Maker maker = peers.lane(peer).boardMaker();
        theirs[peer] = maker == null ? null : maker.map(offer.number(), bytesFor(plan.byteSize()));
        answers[peer] = theirs[peer] != null ? FrameType.ACK : FrameType.REFUSAL;
        peers.release(peer);
        work++;
      }
    }
    return work;
  }

  /** Sends the answers that this rank owes, and then takes those to its own offer. */
  private int settle() {
    int work = 0;
    for (int peer = 0; peer < peers.size(); peer++) {
      FrameType answer = answers[peer];
      if (answer != null) {
        if (!peers.signal(peer, answer)) {
          return work;
        }
        answers[peer] = null;
        work++;
      }
    }
    for (; offering && answered < peers.size() - 1; answered++, work++) {
      int peer = peers.around(answered + 1);
      if (peers.takeSignal(peer, FrameType.REFUSAL)) {
        deniedBytes = 0;
      } else if (!peers.takeSignal(peer, FrameType.ACK)) {
        return work;
      }
    }
    if (offering) {
      requireNonNull(own).unlist();
      offering = false;
      shown = deniedBytes > 0;
    }
    done = true;
    return work + 1;
  }

  @Override
  boolean isDone() {
    return done;
  }

  private void closeOwn() {
    if (own != null) {
      requireNonNull(borrower).keepUndoCopiesIn(MemorySegment.NULL);
      own.close();
      own = null;
      shown = false;
    }
  }

  private void closeTheirs(int peer) {
    Board board = theirs[peer];
    if (board != null) {
      board.close();
      theirs[peer] = null;
    }
  }

  private void closeAbove(long bytes) {
    wantedBytes = Math.min(wantedBytes, bytes);
    if (own != null && own.memory().byteSize() > bytes) {
      closeOwn();
    }
    for (int peer = 0; peer < peers.size(); peer++) {
      if (of(peer).byteSize() > bytes) {
        closeTheirs(peer);
      }
    }
  }

  @Override
  public void close() {
    closeAbove(-1);
  }
}
